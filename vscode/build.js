import { copyFile } from "node:fs/promises";
import { build } from "vite";
import dashboard from "minionry-web/vite.config.js";

const shared = { configFile: false, logLevel: "warn" };

await build({
  ...shared,
  ssr: { noExternal: true },
  build: {
    ssr: "src/extension.ts",
    target: "node20",
    rolldownOptions: { external: ["vscode"], output: { format: "cjs", entryFileNames: "extension.cjs" } },
  },
});

await build({
  ...shared,
  plugins: dashboard.plugins,
  build: {
    outDir: "dist/studio",
    chunkSizeWarningLimit: 2000,
    rolldownOptions: {
      ...dashboard.build.rolldownOptions,
      input: "webview/main.tsx",
      output: { entryFileNames: "studio.js", assetFileNames: "studio[extname]" },
    },
  },
});

await copyFile("../docs/workflow.schema.json", "dist/workflow.schema.json");
