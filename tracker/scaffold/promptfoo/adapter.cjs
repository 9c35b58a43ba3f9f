// Runs one of promptfoo's JavaScript assertions or transforms for from_promptfoo.py.
// It reads {code} or {file, name}, with {output, context}, as JSON. The last line that it prints is
// {result}, or {thrown} if the code failed on this reply, or {broken} if the code could not run at all.

const fs = require("node:fs");
const { pathToFileURL } = require("node:url");

// Several lines are a function's body. One line is an expression, perhaps after some declarations.
function compile(code) {
  const build = (body) => new Function("output", "context", "process", body);
  const text = code.trim().replace(/;+$/, "");
  if (text.includes("\n")) return build(text);
  const starts = [0, ...[...text.matchAll(/;/g)].map((found) => found.index + 1).reverse()];
  for (const start of starts) {
    try {
      return build(`${text.slice(0, start)} return (${text.slice(start)}\n)`);
    } catch {
      // The last expression starts elsewhere.
    }
  }
  return build(text);
}

async function load({ code, file, name }) {
  if (!file) return compile(code);
  const exported = await import(pathToFileURL(file).href);
  const main = exported.default?.default ?? exported.default;
  const found = name ? (exported[name] ?? main?.[name]) : main;
  if (typeof found !== "function") throw new Error(`${file} exports no function ${name ?? "by default"}`);
  return found;
}

async function answer(request) {
  const run = await load(request);
  try {
    return { result: await run(request.output, request.context, process) };
  } catch (error) {
    if (error instanceof ReferenceError) throw error;
    return { thrown: String(error) };
  }
}

answer(JSON.parse(fs.readFileSync(0, "utf8")))
  .catch((error) => ({ broken: String(error) }))
  .then((outcome) => process.stdout.write(`\n${JSON.stringify(outcome)}\n`, () => process.exit()));
