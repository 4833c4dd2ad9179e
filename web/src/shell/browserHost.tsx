import { toast } from "sonner";
import { answer, api, deliverable } from "../api/client";
import type { Host } from "../api/host";
import { ConfirmDialog, NameDialog, PickDialog } from "./prompts";
import { show } from "../ui/dialogs";
import { listen, request } from "./session";

export const browserHost: Host = {
  request,
  listen,
  pickFile: (title, files) => show((close) => <PickDialog title={title} choices={files} close={close} />),
  nameFile: (title, proposal) => show((close) => <NameDialog title={title} proposal={proposal} close={close} />),
  async confirm(question, detail, action) {
    return (await show<true>((close) => <ConfirmDialog {...{ question, detail, action, close }} />)) ?? false;
  },
  fileSaved: (path) => toast.success("Saved", { description: path }),
  async saveDeliverables(id, filename) {
    const content = await (filename
      ? deliverable(api, id, filename)
      : answer(api.GET("/api/deliverables/{id}/download", { params: { path: { id } }, parseAs: "blob" })));
    const link = document.createElement("a");
    // As a page, an agent's file would have this origin, and so the credential.
    link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    link.download = filename?.split("/").at(-1) ?? `deliverables-${id}.zip`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  },
  notify(kind, text, hint) {
    if (kind === "error") toast.error(text, { description: hint, duration: 12_000 });
    else if (kind === "info") toast(text, { description: hint });
  },
};
