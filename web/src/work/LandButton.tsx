import { Button, IconButton } from "@radix-ui/themes";
import { ChevronDown, GitMerge } from "lucide-react";
import type { Project, Workspace } from "../api/types";
import { Menu } from "../ui/parts";
import { land } from "./actions";
import "./work.css";

export function LandButton({ project, workspace }: { project: Project; workspace: Workspace }) {
  return (
    <div className="split">
      <Button size="1" onClick={() => land(project, workspace.id)}>
        <GitMerge size={13} /> Land{workspace.target && ` on ${workspace.target}`}
      </Button>
      <Menu
        label="Other ways to land"
        trigger={
          <IconButton size="1" aria-label="Other ways to land">
            <ChevronDown size={13} />
          </IconButton>
        }
        items={[
          { label: "Land as one commit", act: () => land(project, workspace.id, { squash: true }) },
          { label: "Open a pull request", act: () => land(project, workspace.id, { pr: true }) },
        ]}
      />
    </div>
  );
}
