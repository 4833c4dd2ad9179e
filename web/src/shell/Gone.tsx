import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Project } from "../api/types";
import { Empty } from "../ui/parts";
import { Page } from "./Page";

interface Props {
  project: Project;
  name: string;
  icon: LucideIcon;
  fate: string;
  onward: { href: string; label: string };
  actions?: ReactNode;
}

/** The page of something that is no longer there. */
export function Gone({ project, name, icon, fate, onward, actions }: Props) {
  return (
    <Page project={project} title={name}>
      <Empty icon={icon} title={fate} actions={actions}>
        <Link href={onward.href}>{onward.label}</Link>.
      </Empty>
    </Page>
  );
}
