// eslint-disable-next-line no-control-regex
const COLOURS = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** A program's output, without its colours. */
export function Plain({ text }: { text: string }) {
  return (
    <pre className="plain" tabIndex={0}>
      {text.replace(COLOURS, "")}
    </pre>
  );
}
