import { Button } from "@radix-ui/themes";
import { ArrowUp, ImagePlus, Square, X } from "lucide-react";
import { type KeyboardEvent, useRef, useState } from "react";
import { create } from "zustand";
import { answer, api, named } from "../api/client";
import { host } from "../api/host";
import { useOffer } from "../api/lists";
import { useAction } from "../api/live";
import type { Minion, Schema } from "../api/types";
import { stopMinion } from "../overview/actions";
import { Choose } from "../ui/fields";
import { Tool } from "../ui/parts";
import { useUnsent } from "../ui/unsent";

type Image = Schema<"EncodedImage">;

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** They are too large for the browser's storage. */
const useImages = create<Record<string, Image[]>>(() => ({}));

async function encoded(file: File): Promise<Image> {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  await new Promise((resolve) => (reader.onloadend = resolve));
  return { media_type: file.type, data: (reader.result as string).split(",")[1] ?? "" };
}

export function Composer({ minion }: { minion: Minion }) {
  const { id, name, state } = minion;
  const [text, setText, clearText] = useUnsent(id);
  const images = useImages((attached) => attached[id]) ?? [];
  const setImages = (now: Image[]) => useImages.setState({ [id]: now });
  const [cursor, setCursor] = useState(0);
  const picker = useRef<HTMLInputElement>(null);
  const offer = useOffer(minion.project, minion.agent).data;
  const busy = ["working", "waiting", "queued"].includes(state);

  const sending = useAction(async () => {
    await answer(
      api.POST("/api/minions/{name}/send", { ...named(id), body: { text, images: images.map(({ data }) => data) } }),
    );
    clearText();
    setImages(useImages.getState()[id]?.filter((image) => !images.includes(image)) ?? []);
    if (busy) host.notify("info", `${name} gets this after its present turn`);
  });
  const choosing = useAction((body: { model?: string; mode?: string }) =>
    answer(api.POST("/api/minions/{name}/choose", { ...named(id), body })),
  );
  const attaching = useAction(async (files: File[]) => {
    if (files.some(({ type }) => !IMAGE_TYPES.includes(type)))
      throw new Error("only PNG, JPEG, GIF and WebP images can be sent");
    const more = await Promise.all(files.map(encoded));
    setImages([...(useImages.getState()[id] ?? []), ...more]);
  });

  const typedCommand = /^\/(\S*)$/.exec(text)?.[1];
  const commands =
    typedCommand === undefined ? [] : (offer?.commands ?? []).filter((each) => each.id.includes(typedCommand));
  const chosen = commands[Math.min(cursor, commands.length - 1)];
  const send = () => text.trim() && !sending.isPending && sending.mutate();

  function onKeyDown(event: KeyboardEvent) {
    if (event.nativeEvent.isComposing || event.shiftKey) return;
    const step = { ArrowDown: 1, ArrowUp: commands.length - 1 }[event.key];
    if (chosen && step !== undefined) setCursor((commands.indexOf(chosen) + step) % commands.length);
    else if (chosen && ["Enter", "Tab"].includes(event.key)) setText(`/${chosen.id} `);
    else if (event.key === "Enter") send();
    else return;
    event.preventDefault();
  }

  function take(files: FileList | null, event?: { preventDefault(): void }) {
    if (!files?.length) return;
    event?.preventDefault();
    attaching.mutate([...files]);
  }

  return (
    <div
      className="composer"
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => take(event.dataTransfer.files, event)}
    >
      {chosen && (
        <div className="commands" role="listbox" id="commands" aria-label="Commands">
          {commands.map((command) => (
            <div
              key={command.id}
              id={`command-${command.id}`}
              role="option"
              aria-selected={command === chosen}
              ref={command === chosen ? (element) => void element?.scrollIntoView({ block: "nearest" }) : undefined}
              onMouseDown={(event) => {
                event.preventDefault();
                setText(`/${command.id} `);
              }}
            >
              <span className="mono">/{command.id}</span> <span className="muted clip">{command.name}</span>
            </div>
          ))}
        </div>
      )}
      {images.length > 0 && (
        <div className="buttons attached">
          {images.map((image, index) => (
            <span key={index}>
              <img src={`data:${image.media_type};base64,${image.data}`} alt={`Image ${index + 1}`} />
              <Tool
                icon={X}
                label={`Remove image ${index + 1}`}
                onClick={() => setImages(images.toSpliced(index, 1))}
              />
            </span>
          ))}
        </div>
      )}
      <textarea
        autoFocus={matchMedia("(pointer: fine)").matches}
        aria-label="Message"
        aria-controls={chosen && "commands"}
        aria-activedescendant={chosen && `command-${chosen.id}`}
        placeholder={
          minion.agent === "shell"
            ? "A shell command"
            : `Message ${name}${offer?.commands.length ? ", or type / for a command" : ""}`
        }
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => (event.key === "Escape" ? event.currentTarget.blur() : onKeyDown(event))}
        onPaste={(event) => event.clipboardData.getData("text") || take(event.clipboardData.files, event)}
      />
      <div className="buttons">
        {minion.agent !== "shell" && (
          <Tool icon={ImagePlus} label="Attach an image" onClick={() => picker.current?.click()} />
        )}
        <input
          ref={picker}
          type="file"
          accept={IMAGE_TYPES.join()}
          multiple
          hidden
          onChange={({ target }) => {
            take(target.files);
            target.value = "";
          }}
        />
        {(["model", "mode"] as const).map(
          (setting) =>
            Boolean(offer?.[`${setting}s`].length) && (
              <Choose
                key={setting}
                quiet
                aria-label={setting === "model" ? "Model" : "Mode"}
                value={minion[setting] ?? offer?.[setting] ?? ""}
                options={offer?.[`${setting}s`].map((each) => ({ value: each.id, label: each.name })) ?? []}
                onChange={(value) => choosing.mutate({ [setting]: value })}
              />
            ),
        )}
        <div className="buttons end">
          {busy && (
            <Button size="1" variant="soft" color="gray" onClick={() => stopMinion(minion)}>
              <Square size={11} fill="currentColor" /> Interrupt
            </Button>
          )}
          <Button size="1" disabled={!text.trim()} loading={sending.isPending} onClick={send}>
            <ArrowUp size={13} /> Send
          </Button>
        </div>
      </div>
    </div>
  );
}
