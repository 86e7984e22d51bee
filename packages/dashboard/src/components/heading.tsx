import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';

interface Props {
  title: string;
  /** Stands right after the title. */
  note?: ComponentChildren;
  /** Controls, at the far end. */
  children?: ComponentChildren;
}

/** A view's heading, which also names its tab in the browser. */
export function Heading({ title, note, children }: Props): VNode {
  useLayoutEffect(() => {
    document.title = `${title} · Trueup`;
  }, [title]);
  return (
    <div class="heading">
      <h1>{title}</h1>
      <div class="note">{note}</div>
      <div class="controls">{children}</div>
    </div>
  );
}
