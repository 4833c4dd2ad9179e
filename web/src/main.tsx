import "@fontsource-variable/inter/wght.css";
import { createRoot } from "react-dom/client";
import { setHost } from "./api/host";
import { keepFresh } from "./api/live";
import { App } from "./shell/App";
import { browserHost } from "./shell/browserHost";
import { redeemLink, stayConnected } from "./shell/session";

setHost(browserHost);
keepFresh();
// A link may also be pasted into a tab that is already open.
addEventListener("hashchange", () => void redeemLink());
// The daemon has been upgraded, and no longer has this version's files.
addEventListener("vite:preloadError", () => void fetch("/health").then(() => location.reload()));
await redeemLink();
void stayConnected();
createRoot(document.getElementById("root")!).render(<App />);
