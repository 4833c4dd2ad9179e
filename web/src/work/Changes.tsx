import { Button, TextField } from "@radix-ui/themes";
import { useQuery } from "@tanstack/react-query";
import { FileDiff as Icon } from "lucide-react";
import { useState } from "react";
import { answer, api, named } from "../api/client";
import { host } from "../api/host";
import { useAction } from "../api/live";
import type { LogEvent, Minion } from "../api/types";
import { count } from "../ui/format";
import { Diffstat, Empty, Pending } from "../ui/parts";
import { useUnsent } from "../ui/unsent";
import { useDrafts } from "./comments";
import { FileDiff } from "./FileDiff";
import "./work.css";
import { changesFiles } from "./WorkStat";

const FILES_AT_A_TIME = 100;

/** The diff of a minion or a workspace. `reader` is the minion that gets the comments. */
export function Changes({ of, watched, reader }: { of: string; watched: (string | undefined)[]; reader?: Minion }) {
  const latest = useQuery({
    queryKey: ["review", of],
    queryFn: () => answer(api.GET("/api/reviews/{name}", named(of))),
    staleTime: 0,
    meta: { concern: (event: LogEvent) => changesFiles(event, watched) },
  });
  const draft = useDrafts((drafts) => drafts[of]);
  const [summary, setSummary, clearSummary] = useUnsent(`review ${of}`);
  const [shown, setShown] = useState(FILES_AT_A_TIME);
  const review = draft?.review ?? latest.data;
  const comments = draft?.comments.filter(({ text }) => text.trim()) ?? [];
  const listens = reader && reader.agent !== "shell" && reader.state !== "archived";
  const sending = useAction(async ({ base, tree }: { base: string; tree: string }) => {
    await answer(api.POST("/api/reviews/{name}/comments", { ...named(of), body: { base, tree, summary, comments } }));
    useDrafts.setState({ [of]: undefined });
    clearSummary();
    host.notify("info", `Your review has gone to ${reader?.name}`);
  });
  if (!review) return <Pending query={latest} />;
  if (!review.files.length) {
    return (
      <Empty icon={Icon} title="No changes">
        {review.notes.join("; ") || "Whatever is changed here shows as it happens, committed or not."}
      </Empty>
    );
  }
  return (
    <>
      <div className="scrolls">
        <div className="column diffs">
          <p className="buttons muted">
            {count(review.files.length, "file")} <Diffstat added={review.added} removed={review.deleted} />
            {review.commits > 0 && <span>in {count(review.commits, "commit")}</span>}
            {listens && <span className="end wide-only">Click a line's number to comment on it.</span>}
          </p>
          {review.notes.map((note) => (
            <p key={note} className="note">
              {note}
            </p>
          ))}
          {latest.data && latest.data.tree !== review.tree && (
            <p role="status" className="note">
              The files have changed since you began to comment. You see the new ones once you send or delete your
              comments.
            </p>
          )}
          {review.files.slice(0, shown).map((file) => (
            <FileDiff key={file.path} of={of} review={review} file={file} commentable={Boolean(listens)} />
          ))}
          {review.files.length > shown && (
            <Button variant="soft" color="gray" onClick={() => setShown(shown + FILES_AT_A_TIME)}>
              Show more files
            </Button>
          )}
        </div>
      </div>
      {listens && (
        <form
          className="buttons review-bar"
          onSubmit={(event) => {
            event.preventDefault();
            sending.mutate(review);
          }}
        >
          <TextField.Root
            className="grows"
            aria-label="Summary"
            placeholder="About the whole change"
            value={summary}
            onChange={(event) => setSummary(event.target.value)}
          />
          <Button type="submit" disabled={!comments.length && !summary.trim()} loading={sending.isPending}>
            Send {comments.length ? count(comments.length, "comment") : "review"}
          </Button>
        </form>
      )}
    </>
  );
}
