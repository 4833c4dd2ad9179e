import { Button } from "@radix-ui/themes";
import { GitBranch } from "lucide-react";
import { answer, api, named } from "../api/client";
import { useWorkspaces } from "../api/lists";
import { kinds, useLive } from "../api/live";
import type { Minion, Project } from "../api/types";
import { minionMenu, resumeMinion } from "../overview/actions";
import { Page, PageTabs } from "../shell/Page";
import { linkTo } from "../shell/places";
import { cost } from "../ui/format";
import { Menu, PathText, Pending, State } from "../ui/parts";
import { Changes } from "../work/Changes";
import { Checkpoints } from "../work/Checkpoints";
import { LandButton } from "../work/LandButton";
import { ApprovalCards } from "./Approval";
import { Composer } from "./Composer";
import { Conversation } from "./Conversation";
import "./minion.css";

const CHANGES = kinds("minion.changed", "minion.asks", "minion.answered");

export default function MinionPage({ project, id, tab }: { project: Project; id: string; tab?: string }) {
  const read = () => answer(api.GET("/api/minions/{name}", named(id)));
  const query = useLive(["minion", id], read, (event) => event.subject === id && CHANGES(event));
  const minion = query.data;
  const workspace = useWorkspaces().data?.find((each) => each.id === minion?.workspace);
  if (!minion) return <Pending query={query} />;
  return (
    <Page
      fills
      project={project}
      title={minion.name}
      beside={<State state={minion.state} />}
      actions={
        <>
          {workspace && <LandButton project={project} workspace={workspace} />}
          <Menu label="Actions" items={minionMenu(project, minion)} />
        </>
      }
    >
      <PageTabs
        page={linkTo("minion", minion)}
        tab={tab}
        facts={
          <>
            <span>{minion.agent}</span>
            {workspace?.branch && (
              <span className="buttons mono">
                <GitBranch size={13} /> {workspace.branch}
              </span>
            )}
            <PathText path={minion.working_directory} />
            <span>{cost(minion)}</span>
          </>
        }
        tabs={{
          Conversation: (
            <>
              <Conversation minion={minion} />
              <Dock project={project} minion={minion} />
            </>
          ),
          ...(!minion.host && {
            Changes: (
              <Changes
                of={minion.state === "archived" && workspace ? workspace.id : id}
                watched={[id, workspace?.id]}
                reader={minion}
              />
            ),
            Checkpoints: <Checkpoints of={id} />,
          }),
        }}
      />
    </Page>
  );
}

function Dock({ project, minion }: { project: Project; minion: Minion }) {
  if (minion.state === "archived") return <p className="dock muted">This minion is archived. Its transcript stays.</p>;
  return (
    <div className="dock">
      <ApprovalCards minion={minion} />
      {minion.state === "paused" && (
        <div className="asking">
          <strong>Paused</strong>
          <span className="prose-text">{minion.error}</span>
          <div>
            <Button size="1" onClick={() => resumeMinion(project, minion)}>
              Resume
            </Button>
          </div>
        </div>
      )}
      {minion.host ? (
        <p className="muted">It runs a task on the worker {minion.host}.</p>
      ) : (
        <Composer minion={minion} />
      )}
    </div>
  );
}
