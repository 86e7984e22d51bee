// The buttons for staged inputs that no round is at work on: those that are kept back, or have no canary. The API acts
// on all that a namespace keeps back together, so each confirmation lists it all.
import type { OpenRollout } from '@trueup/shared/api/rollouts';
import { TrueupError } from '@trueup/shared/errors';
import type { VNode } from 'preact';
import type { Client } from '../api/client.ts';
import { Action } from '../components/action.tsx';
import { Notice } from '../components/notice.tsx';
import { Message } from '../components/texts.tsx';
import { count } from '../wording.ts';

/** The namespace's round of staged inputs if one is open, and each change that is kept back. */
export async function readOpenInputs(client: Client, namespace: string): Promise<OpenRollout[]> {
  const { rollouts } = await client.call('GET /rollouts');
  return rollouts.filter((each) => each.namespace === namespace && each.kind === 'inputs');
}

/** What `promote --force` would let through. It means a round only while nothing is kept back. */
function stuckAmong(open: OpenRollout[]): OpenRollout[] {
  const keptBack = open.filter(({ hasFailed }) => hasFailed);
  return keptBack.length > 0 ? keptBack : open.filter(({ waits }) => waits.for === 'canary' || waits.for === 'hosts');
}

/** While a round is paused, `resume` means that round. */
const retriedAmong = (open: OpenRollout[]): OpenRollout[] =>
  open.some(({ state, hasFailed }) => state === 'paused' && !hasFailed)
    ? []
    : open.filter(({ hasFailed }) => hasFailed);

const inBrief = (some: OpenRollout[]): string => JSON.stringify(some.map(({ waits }) => waits.message));

interface Props {
  namespace: string;
  open: OpenRollout[];
  onDone: () => void;
}

export function StuckInputsActions({ namespace, open, onDone }: Props): VNode | null {
  const stuck = stuckAmong(open);
  const [first] = stuck;
  if (!first) return null;

  const send = (move: 'resume' | 'promote', affected: typeof stuckAmong) => async (client: Client) => {
    if (inBrief(affected(await readOpenInputs(client, namespace))) !== inBrief(stuck))
      throw new TrueupError('overtaken', 'The inputs that wait are no longer these. Nothing was changed.');
    const query = move === 'promote' ? { force: true } : { inputs: true };
    await client.call(`POST /namespaces/:namespace/rollout/${move}`, { params: { namespace }, query });
  };
  const what = first.hasFailed ? 'the inputs that are kept back' : 'the inputs that have no canary';
  const where = namespace === 'default' ? '' : ` in ${namespace}`;
  const listed = stuck.map(({ waits, failed }) => (
    <Notice status={failed.length > 0 ? 'failed' : 'waiting'}>
      <Message text={waits.message} />
    </Notice>
  ));
  return (
    <>
      {retriedAmong(open).length > 0 && (
        <Action
          label="Resume"
          question={`Try ${what}${where} again?`}
          run={send('resume', retriedAmong)}
          onDone={onDone}
        >
          <p>They go to a canary again, in the next round.</p>
          {listed}
        </Action>
      )}
      <Action
        label="Promote without a canary"
        question={`Give ${what}${where} to all of their readers at once?`}
        dangerous
        run={send('promote', stuckAmong)}
        onDone={onDone}
      >
        <p>
          {first.hasFailed
            ? 'They failed on a reader, or their round was aborted.'
            : `They wait for ${count(first.hosts.waiting ?? 0, 'reader')}, and no canary has proven them.`}{' '}
          They will count as proven: there are no batches, and a reader that fails on them does not go back. A rollback
          does not undo this.
        </p>
        {listed}
      </Action>
    </>
  );
}
