import { Kbd } from "@radix-ui/themes";
import { Bell, BellOff, Folder, FolderGit2, FolderPlus, LogOut, Moon, Search, Sun, SunMoon } from "lucide-react";
import { Link, useLocation } from "wouter";
import { create } from "zustand";
import type { Project } from "../api/types";
import { useNeeds } from "../overview/needs";
import { openProject } from "../overview/FolderBrowser";
import { lastPart } from "../ui/format";
import logo from "../ui/logo.svg";
import { Tool } from "../ui/parts";
import { toggleNotifications } from "./Notifications";
import { openPalette } from "./Palette";
import { pageOf, PAGES } from "./places";
import { usePreferences } from "./preferences";
import { signOut } from "./session";

/** On a phone the side bar is a drawer. */
export const useDrawer = create(() => ({ open: false }));

const THEMES = {
  system: { icon: SunMoon, next: "light" },
  light: { icon: Sun, next: "dark" },
  dark: { icon: Moon, next: "system" },
} as const;

export function Sidebar({ projects, current }: { projects: Project[]; current?: Project }) {
  const { theme, notifications } = usePreferences();
  const open = useDrawer((drawer) => drawer.open);
  const [location] = useLocation();
  const { needs } = useNeeds();
  const here = PAGES.findLast(({ path }) => location.startsWith(pageOf(current?.id ?? "", path)));
  return (
    <div className={open ? "drawer open" : "drawer"} onClick={() => useDrawer.setState({ open: false })}>
      <nav className="sidebar" aria-label="Projects">
        <div className="brand">
          <img src={logo} alt="" width={20} height={20} /> Minionry
        </div>
        <button className="item" onClick={() => openPalette(current)}>
          <Search /> Search <Kbd size="1">/</Kbd>
        </button>
        <div className="projects">
          {projects.map((project) => {
            const waiting = needs.filter((need) => need.project === project.id).length;
            return (
              <div key={project.id}>
                <Link href={pageOf(project.id)} className="item project" title={project.path}>
                  {project.git_directory ? <FolderGit2 /> : <Folder />}
                  <span className="clip">{lastPart(project.path)}</span>
                  {waiting > 0 && (
                    <span className="count">
                      {waiting}
                      <span className="unseen"> need you</span>
                    </span>
                  )}
                </Link>
                {project === current &&
                  PAGES.map((page) => (
                    <Link
                      key={page.path}
                      href={pageOf(project.id, page.path)}
                      className="item inner"
                      aria-current={page === here ? "page" : undefined}
                    >
                      <page.icon /> {page.title}
                    </Link>
                  ))}
              </div>
            );
          })}
          <button className="item" onClick={openProject}>
            <FolderPlus /> Open a project
          </button>
        </div>
        <div className="buttons foot">
          <Tool
            icon={THEMES[theme].icon}
            label={`Theme: ${theme}`}
            onClick={() => usePreferences.setState({ theme: THEMES[theme].next })}
          />
          <Tool
            icon={notifications ? Bell : BellOff}
            label={`Notifications: ${notifications ? "on" : "off"}`}
            onClick={() => void toggleNotifications()}
          />
          <Tool icon={LogOut} label="Sign out" onClick={signOut} />
        </div>
      </nav>
    </div>
  );
}
