import { Bot, Braces, ShieldCheck, SquareTerminal } from "lucide-react";
import { useRoles } from "../api/lists";
import { Problem } from "../ui/parts";
import type { Editor } from "./editor";
import { DRAGGED, pieceOf, place, PLAIN } from "./pieces";

const ICONS = { worker: Bot, shell: SquareTerminal, transformer: Braces, qc: ShieldCheck };

export function Palette({ editor, locked }: { editor: Editor; locked: boolean }) {
  const roles = useRoles(editor.project);
  const pieces = roles.data?.filter(({ problem }) => !problem).map(pieceOf) ?? [];
  const broken = roles.data?.find(({ problem }) => problem)?.problem;
  const shelves = {
    Workers: [...pieces.filter(({ kind }) => kind !== "qc"), ...PLAIN],
    QC: pieces.filter(({ kind }) => kind === "qc"),
  };
  return (
    <div className="palette">
      {Object.entries(shelves).map(([title, shelf]) => (
        <div key={title} role="group" aria-label={title}>
          <h2>{title}</h2>
          {shelf.map((piece, index) => {
            const Icon = ICONS[piece.kind];
            return (
              <button
                key={index}
                className="item"
                title={piece.about}
                disabled={locked}
                draggable={!locked}
                onDragStart={({ dataTransfer }) => dataTransfer.setData(DRAGGED, JSON.stringify(piece))}
                onClick={() => place(editor, piece, editor.use.getState().selected)}
              >
                <Icon /> <span className="clip">{piece.name}</span>
              </button>
            );
          })}
        </div>
      ))}
      <Problem error={roles.error ?? (broken ? new Error(broken) : null)} />
    </div>
  );
}
