const { CITY } = require("./names");

module.exports = (output) => output.includes(CITY);
module.exports.isShort = async (output, context) => {
  console.log("checking the length");
  const pass = output.length <= context.config.most;
  return { pass, score: Number(pass), reason: `${output.length} characters` };
};
