import { Button, Popover } from "@radix-ui/themes";
import { useQuery } from "@tanstack/react-query";
import { Download, File } from "lucide-react";
import { answer, api } from "../api/client";
import { host } from "../api/host";
import { useAction } from "../api/live";
import { count, size } from "../ui/format";
import { PathText } from "../ui/parts";
import { about, type Run } from "./run";

const MOST_LISTED = 500;

export function Deliverables({ run }: { run?: Run }) {
  const id = run?.executionId ?? "";
  const files =
    useQuery({
      queryKey: ["deliverables", id, run?.ended],
      queryFn: () => answer(api.GET("/api/execution-deliverables/{id}", about(id))),
      enabled: Boolean(run?.ended),
    }).data?.deliverables ?? [];
  const saving = useAction((filename: string | undefined) => host.saveDeliverables(id, filename));
  return (
    <Popover.Root>
      <Popover.Trigger>
        <Button size="1" variant="soft" color="gray" disabled={!files.length}>
          <Download size={13} /> Download Deliverables ({files.length})
        </Button>
      </Popover.Trigger>
      <Popover.Content size="1" width="380px" align="end" aria-label="Deliverables">
        <div className="form">
          <div className="files">
            {files.slice(0, MOST_LISTED).map((file) => (
              <button key={file.filename} className="item" onClick={() => saving.mutate(file.filename)}>
                <File /> <PathText path={file.filename} /> <span className="size">{size(file.size)}</span>
              </button>
            ))}
          </div>
          <Button loading={saving.isPending} onClick={() => saving.mutate(undefined)}>
            Download all {count(files.length, "file")}, {size(files.reduce((sum, file) => sum + file.size, 0))}
          </Button>
        </div>
      </Popover.Content>
    </Popover.Root>
  );
}
