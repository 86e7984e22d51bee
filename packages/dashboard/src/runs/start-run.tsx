import { sortOut } from '@trueup/shared/api/run-wording';
import type { RunPreview, RunRequest } from '@trueup/shared/api/runs';
import type { TaskEntry } from '@trueup/shared/api/tasks';
import { systemClock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import type { VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { go, linkTo } from '../address.ts';
import { useSession } from '../api/session.ts';
import { useNamespace } from '../components/filters.tsx';
import { Notice } from '../components/notice.tsx';
import { count } from '../wording.ts';
import { RunFields, requestFrom } from './run-fields.tsx';
import { PreviewDetails } from './run-preview.tsx';

interface Props {
  /** Without one, it is a command. */
  task?: TaskEntry;
  /** Without one, the user chooses. */
  namespace?: string;
  target?: string;
}

interface Previewed {
  preview: RunPreview;
  /** It names the preview, so that nothing else starts, and has a key, so that pressing again starts no second run. */
  request: RunRequest;
}

function NamespaceField(): VNode {
  const { namespaces } = useSession().caller;
  const first = useNamespace();
  if (namespaces.length < 2) return <input type="hidden" name="namespace" value={first} />;
  return (
    <label class="field">
      Namespace
      <select name="namespace">
        {[...new Set([first, ...namespaces])].map((name) => (
          <option>{name}</option>
        ))}
      </select>
    </label>
  );
}

function StartDialog({ task, namespace, target, onClose }: Props & { onClose(): void }): VNode {
  const { client } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const back = useRef<HTMLButtonElement>(null);
  const titleId = useId();
  const [{ previewed, busy, error }, setStage] = useState<{ previewed?: Previewed; busy?: boolean; error?: string }>(
    {},
  );
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // So a second Enter starts nothing.
  useLayoutEffect(() => void (previewed && back.current?.focus()), [previewed]);

  async function showPreview(form: FormData): Promise<void> {
    const body = requestFrom(form, task);
    const params = { namespace: namespace ?? String(form.get('namespace')) };
    const preview = await client.call('POST /namespaces/:namespace/run-previews', { params, body });
    setStage({ previewed: { preview, request: { ...body, previewed: preview.digest, key: systemClock.id() } } });
  }

  async function start({ preview, request }: Previewed): Promise<void> {
    const params = { namespace: preview.namespace };
    const { id } = await client.call('POST /namespaces/:namespace/runs', { params, body: request });
    dialog.current?.close();
    go(linkTo(['runs', id]));
  }

  function attempt(work: () => Promise<void>): void {
    if (busy) return;
    setStage({ previewed, busy: true });
    work().catch((cause: unknown) => setStage({ previewed, error: messageOf(cause) }));
  }

  const subject = task ? task.name : 'a command';
  const hosts = previewed && count(sortOut(previewed.preview).running.length, 'host');
  const where = previewed && previewed.preview.namespace !== 'default' ? ` in ${previewed.preview.namespace}` : '';
  const refusal = error && <Notice status="failed">{error}</Notice>;
  // The form is only hidden meanwhile, so that going back finds it as it was.
  return (
    <dialog ref={dialog} class="start-run" aria-labelledby={titleId} onClose={onClose}>
      <h2 id={titleId}>{previewed ? `Run ${task?.name ?? 'this'} on ${hosts}${where}?` : `Run ${subject}`}</h2>
      <form
        hidden={previewed !== undefined}
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          attempt(() => showPreview(form));
        }}
      >
        {namespace === undefined && <NamespaceField />}
        <RunFields task={task} target={target} />
        {!previewed && refusal}
        <div class="controls">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="primary" aria-disabled={busy}>
            Show the hosts
          </button>
        </div>
      </form>
      {previewed && (
        <div class="stack">
          <PreviewDetails preview={previewed.preview} />
          {refusal}
          <div class="controls">
            <button type="button" ref={back} onClick={() => busy || setStage({})}>
              Back
            </button>
            {/* The second click of a double click on the button before must not confirm. */}
            <button
              type="button"
              class="dangerous"
              aria-disabled={busy}
              onClick={({ detail }) => detail > 1 || attempt(() => start(previewed))}
            >
              Run on {hosts}
            </button>
          </div>
        </div>
      )}
    </dialog>
  );
}

/** A button that leads to a run by a form and a preview. Only those get it whom the server would let. */
export function StartRun(props: Props): VNode | null {
  const { role } = useSession().caller;
  // The open dialog keeps a copy of the props, so that a new revision can't change the form under the user.
  const [asked, setAsked] = useState<Props>();
  if (role === 'viewer' || (role === 'runner' && !props.task)) return null;
  return (
    <>
      <button type="button" onClick={() => setAsked(props)}>
        {props.task ? 'Run…' : 'Run a command…'}
      </button>
      {asked && <StartDialog {...asked} onClose={() => setAsked(undefined)} />}
    </>
  );
}
