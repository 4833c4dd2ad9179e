// Calls a transformer's `transform`. It runs in a folder with the script and its input.
import fs from "node:fs";
import module from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import vm from "node:vm";

const FOUND = 'typeof transform === "function" ? transform : undefined';
const [script, output] = [path.resolve(process.argv[2]), path.resolve("output")];
const given = JSON.parse(fs.readFileSync("input.json", "utf8"));

function withoutTypes(source) {
  try {
    return module.stripTypeScriptTypes(source);
  } catch (error) {
    if (error.code !== "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX") throw error;
    return module.stripTypeScriptTypes(source, { mode: "transform" }); // enums and the like
  }
}

// A script may be plain, CommonJS or an ES module, and need not export its function.
async function load(source) {
  let body;
  try {
    body = vm.compileFunction(`${source}\n;return ${FOUND}`, ["module", "exports", "require"], { filename: script });
  } catch {
    fs.writeFileSync("script.mjs", `${source}\n;export const __found = ${FOUND}`);
    const loaded = await import(pathToFileURL(path.resolve("script.mjs")));
    return [loaded.__found, loaded.transform, loaded.default];
  }
  const own = { exports: {} };
  return [body(own, own.exports, module.createRequire(script)), own.exports.transform, own.exports];
}

const source = fs.readFileSync(script, "utf8");
const offered = await load(script.endsWith(".ts") ? withoutTypes(source) : source);
const transform = offered.find((each) => typeof each === "function");
if (!transform) {
  console.error("the script has no function transform(input)");
  process.exit(1);
}
const result = (await transform(given)) ?? "";
fs.writeFileSync(output, typeof result === "string" ? result : JSON.stringify(result, null, 2));
process.exit(0); // a timer that the script left would keep Node waiting
