import { Badge, TextArea } from "@radix-ui/themes";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChevronRight, Trash2, UnfoldVertical } from "lucide-react";
import { useMemo, useState } from "react";
import {
  type ChangeData,
  Decoration,
  Diff,
  getChangeKey,
  Hunk,
  type HunkData,
  markEdits,
  parseDiff,
  tokenize,
} from "react-diff-view";
import "react-diff-view/style/index.css";
import { answer, api } from "../api/client";
import type { Schema } from "../api/types";
import { size } from "../ui/format";
import { Diffstat, PathText, Pending, Tool } from "../ui/parts";
import { useSeen } from "../ui/seen";
import { putComment, samePlace, useDrafts } from "./comments";

interface Props {
  of: string;
  review: Schema<"Review">;
  file: Schema<"ReviewedFile">;
  commentable: boolean;
}

const MOST_LINES_UNASKED = 1000;
const LINE_HEIGHT = 20;

export function FileDiff(props: Props) {
  const { file } = props;
  const lines = (file.added ?? 0) + (file.deleted ?? 0);
  const [open, setOpen] = useState(lines <= MOST_LINES_UNASKED || file.too_large);
  const [context, setContext] = useState(3);
  const [ref, seen] = useSeen();
  const sizes = [file.old_size, file.size].flatMap((bytes) => (bytes === null ? [] : size(bytes))).join(" → ");
  const instead = file.too_large
    ? `Too large to show: ${sizes}`
    : file.binary
      ? `A binary file: ${sizes}`
      : !lines && "No line has changed.";
  return (
    <section ref={ref} className="file" aria-label={file.path}>
      <header className="buttons">
        <Tool
          icon={ChevronRight}
          label={open ? "Fold" : "Unfold"}
          aria-expanded={open}
          onClick={() => setOpen(!open)}
        />
        <span className="mono clip">
          <PathText path={file.old_path ? `${file.old_path} → ${file.path}` : file.path} />
        </span>
        {file.status !== "modified" && <Badge color="gray">{file.status}</Badge>}
        {file.old_mode && file.mode && file.old_mode !== file.mode && <Badge color="gray">mode {file.mode}</Badge>}
        <span className="buttons end">
          {lines > 0 && <Diffstat added={file.added ?? 0} removed={file.deleted ?? 0} />}
          {!instead && open && (
            <Tool icon={UnfoldVertical} label="Show more around the changes" onClick={() => setContext(context * 7)} />
          )}
        </span>
      </header>
      {open &&
        (instead ? (
          <p className="muted">{instead}</p>
        ) : (
          <Patch {...props} wanted={seen} context={Math.min(context, 1e6)} height={lines * LINE_HEIGHT} />
        ))}
    </section>
  );
}

function placeOf(path: string, change: ChangeData) {
  const line = change.type === "normal" ? change.newLineNumber : change.lineNumber;
  return { path, line, side: change.type === "delete" ? "old" : "new" } as const;
}

function Patch({
  of,
  review,
  file,
  commentable,
  wanted,
  context,
  height,
}: Props & { wanted: boolean; context: number; height: number }) {
  const query = { base: review.base, tree: review.tree, path: file.path, context };
  const patch = useQuery({
    queryKey: ["patch", query],
    queryFn: () => answer(api.GET("/api/reviews/{name}/file", { params: { path: { name: of }, query } })),
    enabled: wanted,
    placeholderData: keepPreviousData,
  });
  const text = patch.data?.patch;
  const { hunks, tokens } = useMemo(() => {
    const hunks = text ? parseDiff(text).flatMap((each) => each.hunks) : [];
    return {
      hunks,
      tokens:
        text && text.length < 100_000 ? tokenize(hunks, { enhancers: [markEdits(hunks, { type: "block" })] }) : null,
    };
  }, [text]);
  const comments = useDrafts((drafts) => drafts[of]?.comments) ?? [];
  if (!patch.data) return patch.error ? <Pending query={patch} /> : <div style={{ height }} />;

  const commentOn = (change: ChangeData) => comments.find((each) => samePlace(each, placeOf(file.path, change)));
  const write = (change: ChangeData, words?: string) => putComment(of, review, placeOf(file.path, change), words);
  const widgets = hunks
    .flatMap((hunk) => hunk.changes.filter(commentOn))
    .map((change) => [
      getChangeKey(change),
      <div className="buttons comment">
        <TextArea
          className="grows"
          autoFocus={!commentOn(change)?.text}
          aria-label={`Your comment on line ${placeOf(file.path, change).line}`}
          value={commentOn(change)?.text}
          onChange={(event) => write(change, event.target.value)}
        />
        <Tool icon={Trash2} label="Delete the comment" onClick={() => write(change)} />
      </div>,
    ]);
  return (
    <Diff
      viewType="unified"
      diffType="modify"
      hunks={hunks}
      tokens={tokens}
      widgets={Object.fromEntries(widgets) as Record<string, React.ReactNode>}
      renderGutter={({ change, side, renderDefault }) => {
        const place = placeOf(file.path, change);
        if (!commentable || side !== place.side) return renderDefault();
        return (
          <button
            aria-label={`Comment on ${side} line ${place.line}`}
            onClick={() => write(change, commentOn(change)?.text ?? "")}
          >
            {place.line}
          </button>
        );
      }}
    >
      {(all: HunkData[]) =>
        all.flatMap((hunk, index) => [
          <Decoration key={`above ${index}`}>{hunk.content}</Decoration>,
          <Hunk key={index} hunk={hunk} />,
        ])
      }
    </Diff>
  );
}
