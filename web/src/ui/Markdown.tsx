import { memo } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import gfm from "remark-gfm";
import { Boundary } from "./Boundary";
import { Plain } from "./Plain";

// The parser takes seconds over a megabyte, and longer than that over some deeply nested texts.
const MOST_PARSED = 50_000;
const DEEPLY_NESTED = /^[\s>*+-]{200}|^(?:[ \t>]*(?:\d+[.)]|[*+-])[ \t]){50}|[[*_]{200}/m;

const components: Components = {
  a: ({ href, children }) => (
    <a href={/^(https?|mailto):/i.test(href ?? "") ? href : undefined} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  ),
  // Loading an image would tell its server whatever an agent had put in the address.
  img: ({ src, alt }) => <span className="muted">{`[image: ${alt || src}]`}</span>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
};

/** An agent's words. HTML in them stays text. */
export const Markdown = memo(function Markdown({ text }: { text: string }) {
  if (text.length > MOST_PARSED || DEEPLY_NESTED.test(text)) return <Plain text={text} />;
  return (
    <Boundary attempt={text} instead={<Plain text={text} />}>
      <div className="markdown">
        <ReactMarkdown remarkPlugins={[gfm]} components={components}>
          {text}
        </ReactMarkdown>
      </div>
    </Boundary>
  );
});
