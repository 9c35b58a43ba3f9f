export default (output) => JSON.parse(output).city;
