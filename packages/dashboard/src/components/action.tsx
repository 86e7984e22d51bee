import { messageOf } from '@trueup/shared/errors';
import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Client } from '../api/client.ts';
import { useSession } from '../api/session.ts';
import { Notice } from './notice.tsx';

interface Props {
  label: string;
  question: string;
  /** The action is hard to undo. */
  dangerous?: boolean;
  /** `field` reads an input among the children, by its name. */
  run: (client: Client, field: (name: string) => string) => Promise<unknown>;
  onDone: () => void;
  /** What will happen. */
  children: ComponentChildren;
}

function Confirmation({
  label,
  question,
  dangerous,
  run,
  onDone,
  children,
  onClose,
}: Props & { onClose(): void }): VNode {
  const { client } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [{ busy, error }, setProgress] = useState<{ busy?: boolean; error?: string }>({});
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function submit(form: HTMLFormElement): Promise<void> {
    const fields = new FormData(form);
    setProgress({ busy: true });
    try {
      await run(client, (name) => String(fields.get(name) ?? '').trim());
      dialog.current?.close();
      onDone();
    } catch (cause) {
      setProgress({ error: messageOf(cause) });
    }
  }

  // Cancel comes first, and so has the focus where there is no field: a second Enter confirms nothing.
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!busy) void submit(event.currentTarget);
        }}
      >
        <h2 id={titleId}>{question}</h2>
        {children}
        {error && <Notice status="failed">{error}</Notice>}
        <div class="controls">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={dangerous ? 'dangerous' : 'primary'} aria-disabled={busy}>
            {label}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** A button that changes the fleet after a confirmation. A viewer doesn't get it, and the server would refuse one. */
export function Action(props: Props): VNode | null {
  const { caller } = useSession();
  // The open dialog keeps a copy of the props, so that an event can't change what the user is confirming.
  const [asked, setAsked] = useState<Props>();
  if (caller.role === 'viewer') return null;
  return (
    <>
      <button type="button" onClick={() => setAsked(props)}>
        {props.label}…
      </button>
      {asked && <Confirmation {...asked} onClose={() => setAsked(undefined)} />}
    </>
  );
}
