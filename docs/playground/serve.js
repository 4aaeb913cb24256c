// Serves the built site, to this computer only.
import { context } from "esbuild";

const server = await context({});
await server.serve({ servedir: `${import.meta.dirname}/site`, host: "127.0.0.1", port: 8000 });
console.log("Open http://127.0.0.1:8000, and press Ctrl+C here to stop.");
