import { diffWithoutHeader } from '@trueup/shared/api/wording';
import type { Json } from '@trueup/shared/json';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { withVisibleControls } from '../wording.ts';
import { useShowMore } from './show-more.tsx';

// Text that hosts and sites wrote. It may be long, and may contain anything.

const lineClasses: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'hunk' };
const foldedChars = 600;
const foldedLines = 8;

export function Diff({ subject, diff }: { subject: string; diff?: string }): VNode | null {
  const text = withVisibleControls(diffWithoutHeader(subject, diff ?? '')).replace(/\n$/, '');
  const [lines, more] = useShowMore(text.split('\n'), 40);
  if (text === '') return null;
  return (
    <div class="diff">
      {lines.map((line) => (
        <div class={lineClasses[line.charAt(0)]}>{line}</div>
      ))}
      {more}
    </div>
  );
}

/** Shows a message with its line breaks. A long one is collapsed. */
export function Message({ text, code }: { text?: string; code?: boolean }): VNode | null {
  const [unfolded, setUnfolded] = useState(false);
  if (!text) return null;
  const whole = text.trimEnd();
  const shown = unfolded ? whole : whole.slice(0, foldedChars).split('\n', foldedLines).join('\n');
  return (
    <div class={code ? 'message code' : 'message'}>
      {withVisibleControls(shown)}
      {shown.length < whole.length && (
        <button type="button" class="more" onClick={() => setUnfolded(true)}>
          Show all…
        </button>
      )}
    </div>
  );
}

/** Shows a value as JSON, so that `"8080"` and `8080` differ. */
export function Value({ of }: { of: Json | undefined }): VNode {
  const inOneLine = JSON.stringify(of) ?? '';
  return <Message code text={inOneLine.length > 80 ? JSON.stringify(of, null, 2) : inOneLine} />;
}

/** A resource's id, with its type toned down. */
export function ResourceName({ id }: { id: string }): VNode {
  const nameStart = id.indexOf(':') + 1;
  return (
    <code class="resource">
      <span class="muted">{id.slice(0, nameStart)}</span>
      {withVisibleControls(id.slice(nameStart))}
    </code>
  );
}

export function CopyButton({ text }: { text: string }): VNode {
  const [label, setLabel] = useState('Copy');
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      setLabel('Copied');
    } catch {
      setLabel("Can't copy");
    }
  };
  return (
    <button type="button" onClick={copy} onBlur={() => setLabel('Copy')}>
      {label}
    </button>
  );
}

export function Command({ line }: { line: string }): VNode {
  return (
    <div class="command">
      <code>{line}</code>
      <CopyButton text={line} />
    </div>
  );
}
