import { Button } from "@radix-ui/themes";
import { FolderOpen, SearchX } from "lucide-react";
import { useEffect } from "react";
import { Toaster } from "sonner";
import { Link, Redirect, Route, Router, Switch, useRoute } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { useProjects } from "../api/lists";
import type { Project } from "../api/types";
import MinionPage from "../minion/MinionPage";
import { openProject } from "../overview/FolderBrowser";
import { Overview } from "../overview/Overview";
import { Workspaces } from "../overview/Workspaces";
import { Boundary } from "../ui/Boundary";
import { Empty, Pending } from "../ui/parts";
import { Root } from "../ui/Root";
import { later } from "./later";
import { Notifications } from "./Notifications";
import { Page } from "./Page";
import { Shortcuts } from "./Palette";
import { pageOf } from "./places";
import { useDark, usePreferences } from "./preferences";
import { useSession } from "./session";
import "./shell.css";
import { Sidebar } from "./Sidebar";
import { SignedOut } from "./SignedOut";

const Comms = later("Comms", () => import("../minion/Comms"));
const TerminalPage = later("TerminalPage", () => import("../overview/TerminalPage"));
const WorkspacePage = later("WorkspacePage", () => import("../work/WorkspacePage"));
const Conflicts = later("Conflicts", () => import("../work/Conflicts"));
const Queue = later("Queue", () => import("../work/Queue"));
const StudioPage = later("StudioPage", () => import("./StudioPage"));

export function App() {
  const dark = useDark();
  const signedIn = useSession((session) => Boolean(session.credential));
  return (
    <Root dark={dark}>
      <Router hook={useHashLocation}>{signedIn ? <Shell /> : <SignedOut />}</Router>
      <Toaster theme={dark ? "dark" : "light"} position="bottom-left" offset={{ bottom: 48, left: 12 }} closeButton />
    </Root>
  );
}

function Shell() {
  const projects = useProjects();
  const offline = useSession((session) => session.offline);
  const [, route] = useRoute("/p/:id/*?");
  const last = usePreferences((preferences) => preferences.project);
  const project = projects.data?.find(({ id }) => id === route?.id);
  const fallback = projects.data?.find(({ id }) => id === last) ?? projects.data?.at(-1);
  useEffect(() => {
    if (project) usePreferences.setState({ project: project.id });
  }, [project]);
  return (
    <div className="shell">
      <Sidebar projects={projects.data ?? []} current={project} />
      <main>
        {offline && (
          <div role="status" className="offline">
            The daemon is not answering. This page carries on by itself once it is back: <code>minionry up</code>
          </div>
        )}
        {project ? (
          <Boundary attempt={route?.["*"]}>
            <Pages key={project.id} project={project} />
          </Boundary>
        ) : !projects.data || projects.isFetching ? (
          <Pending query={projects} />
        ) : fallback ? (
          <Redirect to={pageOf(fallback.id)} replace />
        ) : (
          <Welcome />
        )}
      </main>
      <Shortcuts project={project} />
      <Notifications />
    </div>
  );
}

function Pages({ project }: { project: Project }) {
  const at = (path: string) => pageOf(project.id, path);
  return (
    <Switch>
      <Route path={at("")}>
        <Overview project={project} />
      </Route>
      <Route path={at("/workspaces")}>
        <Workspaces project={project} />
      </Route>
      <Route<{ id: string; tab?: string }> path={at("/minions/:id/:tab?")}>
        {({ id, tab }) => <MinionPage key={id} project={project} id={id} tab={tab} />}
      </Route>
      <Route<{ id: string; tab?: string }> path={at("/workspaces/:id/:tab?")}>
        {({ id, tab }) => <WorkspacePage key={id} project={project} id={id} tab={tab} />}
      </Route>
      <Route<{ id: string }> path={at("/terminals/:id")}>
        {({ id }) => <TerminalPage key={id} project={project} id={id} />}
      </Route>
      <Route path={at("/comms")}>
        <Comms project={project} />
      </Route>
      <Route path={at("/conflicts")}>
        <Conflicts project={project} />
      </Route>
      <Route path={at("/queue")}>
        <Queue project={project} />
      </Route>
      <Route<{ execution?: string }> path={at("/studio/:execution?")}>
        {({ execution }) => <StudioPage project={project} execution={execution} />}
      </Route>
      <Route>
        <Page project={project} title="Not found">
          <Empty icon={SearchX} title="There is no such page">
            <Link href={at("")}>Go to the overview</Link>.
          </Empty>
        </Page>
      </Route>
    </Switch>
  );
}

function Welcome() {
  return (
    <Page title="Welcome">
      <Empty icon={FolderOpen} title="No project yet" actions={<Button onClick={openProject}>Open a project</Button>}>
        Choose the folder that your agents should work on, or run <code>minionry up</code> in a git repository.
      </Empty>
    </Page>
  );
}
