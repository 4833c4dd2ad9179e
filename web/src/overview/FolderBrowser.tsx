import { Button, TextField } from "@radix-ui/themes";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ArrowUp, Folder, FolderGit2, GitBranch, HardDrive, type LucideIcon } from "lucide-react";
import { useState } from "react";
import { answer, api } from "../api/client";
import { queries } from "../api/live";
import type { Project, Schema } from "../api/types";
import { navigate, pageOf } from "../shell/places";
import { type Close, FormDialog, show } from "../ui/dialogs";
import { Tick } from "../ui/fields";
import { count } from "../ui/format";
import { Tool } from "../ui/parts";
import { attempt } from "./actions";

interface Props {
  title: string;
  start?: string;
  project?: Project;
  worktrees?: Schema<"Folder">[];
}

export function chooseFolder(props: Props) {
  return show<string>((close) => <FolderBrowser {...props} close={close} />);
}

export function openProject() {
  attempt(async () => {
    const project = await chooseFolder({ title: "Open a project" });
    if (!project) return;
    const { id } = await answer(api.POST("/api/projects", { body: { project } }));
    await queries.invalidateQueries({ queryKey: ["projects"] });
    navigate(pageOf(id));
  });
}

function FolderBrowser({ title, start, project, worktrees = [], close }: Props & { close: Close<string> }) {
  const [path, setPath] = useState(start);
  const [typed, setTyped] = useState<string>();
  const [hidden, setHidden] = useState(false);
  const listing = useQuery({
    queryKey: ["folders", project?.id, path],
    queryFn: () => answer(api.GET("/api/folders", { params: { query: { path, project: project?.path } } })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const { here, parent, roots = [], folders = [], left_out } = listing.data ?? {};
  const shown = folders.filter(({ name }) => hidden || !name.startsWith("."));
  const go = (to?: string) => {
    setPath(to);
    setTyped(undefined);
  };
  const entry = (folder: Schema<"Folder">, Icon: LucideIcon, disabled = false) => (
    <button
      type="button"
      key={folder.path}
      className="item"
      title={folder.path}
      disabled={disabled}
      onClick={() => go(folder.path)}
    >
      <Icon /> <span className="clip">{folder.name}</span>
    </button>
  );
  return (
    <FormDialog
      title={title}
      width={680}
      action={typed === undefined ? "Choose this folder" : "Go there"}
      submit={() => (typed === undefined ? close(here?.path) : go(typed.trim() || undefined))}
      disabled={typed === undefined && (!here || listing.isPlaceholderData)}
      error={listing.error}
      close={close}
    >
      <div className="buttons">
        <Tool icon={ArrowUp} label="Up one folder" disabled={!parent} onClick={() => go(parent?.path)} />
        <TextField.Root
          autoFocus
          className="grows"
          aria-label="Folder"
          value={typed ?? (listing.isPlaceholderData ? path : here?.path) ?? path ?? ""}
          onChange={(event) => setTyped(event.target.value)}
        />
      </div>
      <div className="browser">
        <div role="group" aria-label="Shortcuts">
          {roots.map((root) => entry(root, HardDrive))}
          {worktrees.length > 0 && <h2>Worktrees</h2>}
          {worktrees.map((tree) => entry(tree, GitBranch))}
        </div>
        <div role="group" aria-label="Folders" key={here?.path}>
          {/* Until the new listing has come, these are the folders of the one before. */}
          {shown.map((folder) => entry(folder, folder.is_repository ? FolderGit2 : Folder, listing.isPlaceholderData))}
          {here && !shown.length && <p className="muted">No folders in here.</p>}
          {Boolean(left_out) && <p className="muted">Type a path to reach the {count(left_out ?? 0, "other")}.</p>}
          {listing.error && (
            <Button type="button" variant="soft" m="2" onClick={() => go()}>
              Start from the top
            </Button>
          )}
        </div>
      </div>
      <Tick label="Show hidden folders" checked={hidden} onChange={setHidden} />
    </FormDialog>
  );
}
