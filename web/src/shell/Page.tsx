import { Tabs } from "@radix-ui/themes";
import { PanelLeft } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Link } from "wouter";
import type { Project } from "../api/types";
import { lastPart } from "../ui/format";
import { Tool } from "../ui/parts";
import { navigate, pageOf } from "./places";
import { useDrawer } from "./Sidebar";

interface Props {
  project?: Project;
  title: string;
  beside?: ReactNode;
  actions?: ReactNode;
  /** The content takes all the room, and scrolls by itself. */
  fills?: boolean;
  children: ReactNode;
}

export function Page({ project, title, beside, actions, fills, children }: Props) {
  useEffect(() => {
    document.title = [title, project && lastPart(project.path), "Minionry"].filter(Boolean).join(" · ");
  }, [title, project]);
  return (
    <>
      <header className="page-head">
        <span className="narrow-only">
          <Tool icon={PanelLeft} label="Show the side bar" onClick={() => useDrawer.setState({ open: true })} />
        </span>
        {project && (
          <Link href={pageOf(project.id)} className="crumb wide-only">
            {lastPart(project.path)}
          </Link>
        )}
        <h1 className="clip">{title}</h1>
        {beside}
        <div className="buttons end">{actions}</div>
      </header>
      {fills ? (
        children
      ) : (
        <div className="scrolls">
          <div className="column">{children}</div>
        </div>
      )}
    </>
  );
}

/** Tabs that have addresses. The first is the page's own. */
export function PageTabs(props: { page: string; tab?: string; facts: ReactNode; tabs: Record<string, ReactNode> }) {
  const titles = Object.keys(props.tabs);
  const chosen = titles.find((title) => title.toLowerCase() === props.tab) ?? titles[0] ?? "";
  const go = (title: string) =>
    void navigate(title === titles[0] ? props.page : `${props.page}/${title.toLowerCase()}`);
  return (
    <Tabs.Root value={chosen} onValueChange={go} className="fills">
      <div className="tab-bar">
        <Tabs.List size="1">
          {titles.map((title) => (
            <Tabs.Trigger key={title} value={title}>
              {title}
            </Tabs.Trigger>
          ))}
        </Tabs.List>
        <div className="facts">{props.facts}</div>
      </div>
      <Tabs.Content value={chosen} className="fills" tabIndex={-1}>
        {props.tabs[chosen]}
      </Tabs.Content>
    </Tabs.Root>
  );
}
