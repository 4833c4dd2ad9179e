import { Button } from "@radix-ui/themes";
import { Trash2 } from "lucide-react";
import { Link } from "wouter";
import { useMinions, useTrash, useWorkspaces } from "../api/lists";
import type { Project } from "../api/types";
import { restore } from "../overview/actions";
import { Gone } from "../shell/Gone";
import { Page, PageTabs } from "../shell/Page";
import { linkTo, pageOf } from "../shell/places";
import { Menu, PathText, Pending } from "../ui/parts";
import { workspaceMenu } from "./actions";
import { Changes } from "./Changes";
import { Checkpoints } from "./Checkpoints";
import { LandButton } from "./LandButton";

export default function WorkspacePage({ project, id, tab }: { project: Project; id: string; tab?: string }) {
  const workspaces = useWorkspaces();
  const workspace = workspaces.data?.find((each) => each.id === id);
  const minion = useMinions().data?.find((each) => each.workspace === id);
  const removed = useTrash().data?.find((each) => each.id === id);
  if (!workspaces.data) return <Pending query={workspaces} />;
  if (!workspace) {
    return (
      <Gone
        project={project}
        name={removed?.name ?? "Workspace"}
        icon={Trash2}
        fate={removed ? "This workspace is in the trash" : "This workspace has gone"}
        onward={{ href: pageOf(project.id, "/workspaces"), label: "See the others" }}
        actions={removed && <Button onClick={() => restore(id)}>Restore</Button>}
      />
    );
  }
  return (
    <Page
      fills
      project={project}
      title={workspace.name}
      actions={
        <>
          <LandButton project={project} workspace={workspace} />
          <Menu label="Actions" items={workspaceMenu(project, workspace).slice(1)} />
        </>
      }
    >
      <PageTabs
        page={linkTo("workspace", workspace)}
        tab={tab}
        facts={
          <>
            {minion && <Link href={linkTo("minion", minion)}>Talk to {minion.name}</Link>}
            <span className="mono">{workspace.branch}</span>
            <PathText path={workspace.path} />
            {workspace.ports.length > 0 && <span>port {workspace.ports.join(", ")}</span>}
          </>
        }
        tabs={{
          Changes: <Changes of={id} watched={[id, minion?.id]} reader={minion} />,
          Checkpoints: <Checkpoints of={id} />,
        }}
      />
    </Page>
  );
}
