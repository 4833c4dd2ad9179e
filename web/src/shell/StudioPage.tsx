import { useEffect } from "react";
import type { Project } from "../api/types";
import { attempt } from "../overview/actions";
import { editorOf } from "../studio/editor";
import { openExecution } from "../studio/files";
import { Studio } from "../studio/Studio";
import { land } from "../work/actions";
import { Page } from "./Page";
import { linkTo, navigate, pageOf } from "./places";

export default function StudioPage({ project, execution }: { project: Project; execution?: string }) {
  useEffect(() => {
    if (!execution) return;
    navigate(pageOf(project.id, "/studio"), { replace: true });
    attempt(() => openExecution(editorOf(project), execution));
  }, [project, execution]);
  return (
    <Page fills project={project} title="Studio">
      <Studio
        project={project}
        links={{
          showMinion: (id) => navigate(linkTo("minion", { id, project: project.id })),
          land: (id) => land(project, id),
        }}
      />
    </Page>
  );
}
