import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { convertToModelMessages, stepCountIs, streamText, tool, validateUIMessages } from "ai";
import { z } from "zod";

const provider = createOpenAICompatible({ name: "loopback", baseURL: process.env.OPENAI_BASE_URL, includeUsage: true });
const refund = tool({
  inputSchema: z.object({ order: z.number() }),
  execute: async ({ order }) => {
    if (!order) throw new Error("no such order");
    return "paid";
  },
});

process.on("unhandledRejection", console.error);
createServer(async (request, response) => {
  const messages = await validateUIMessages({ messages: (await json(request)).messages });
  const result = streamText({
    model: provider("gpt-4.1-mini"),
    messages: await convertToModelMessages(messages),
    tools: { refund },
    stopWhen: stepCountIs(5),
    maxRetries: 0,
  });
  result.pipeUIMessageStreamToResponse(response, {
    messageMetadata: ({ part }) => (part.type === "finish" ? { usage: part.totalUsage } : undefined),
  });
}).listen(Number(process.argv[2]), "127.0.0.1");
