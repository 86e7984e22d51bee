import { namedAs, rolloutName } from '@trueup/shared/api/rollout-wording';
import type { HistoryEntry, Rollout } from '@trueup/shared/api/rollouts';
import { TrueupError } from '@trueup/shared/errors';
import type { VNode } from 'preact';
import { go, linkTo } from '../address.ts';
import type { Client } from '../api/client.ts';
import { Action } from '../components/action.tsx';

export const isOpen = ({ state }: HistoryEntry): boolean => state === 'running' || state === 'paused';

/** The API acts on a namespace's latest change. This ETag makes sure that it is the one the user confirmed. */
async function tagWhileLatest(client: Client, { namespace, id }: HistoryEntry): Promise<string | null> {
  const call = { params: { namespace }, query: { limit: 1 } };
  const response = await client.send('GET /namespaces/:namespace/revisions', call);
  const { history }: { history: HistoryEntry[] } = await response.json();
  if (history[0]?.id === id) return response.headers.get('etag');
  throw new TrueupError('overtaken', 'A newer change has been made since. Nothing was changed.');
}

const undoing = 'Commands, users, packages and mounts are not undone. It stays so until someone applies again.';

const reasonField = (
  <label class="field">
    Reason, for the history
    <input name="message" maxLength={1000} autocomplete="off" required />
  </label>
);

type Move = 'promote' | 'pause' | 'resume' | 'abort';

const labels: Record<Move, string> = { promote: 'Promote', pause: 'Pause', resume: 'Resume', abort: 'Abort' };

export const isKeptBack = ({ beside, hasFailed }: Rollout): boolean => beside === 'inputs' && hasFailed === true;

function effectOf(move: Move, rollout: Rollout): string {
  const { waits, beside, limitedTo } = rollout;
  if (move === 'pause') return 'No further step starts. Hosts that have the change keep it.';
  if (move === 'resume') return 'The current step is judged anew, and the rollout goes on.';
  if (move === 'abort' && beside === 'inputs') return 'Its hosts go back, and the change is kept back.';
  if (move === 'abort' && beside) return 'The late hosts keep what they have, until the next apply.';
  if (move === 'abort') return 'The rollout ends for good. Each host keeps the revision that it has now.';
  if (beside === 'inputs') return 'The soak of this step ends now. If its hosts are still healthy, the round goes on.';
  const effect =
    waits?.for === 'soak'
      ? 'The soak ends now, and so does any wait for a promotion that would follow it.'
      : 'The rollout goes on to the other hosts.';
  return limitedTo === undefined ? effect : `${effect} Its plan previewed only the hosts of its limit.`;
}

function movesFor(rollout: Rollout): Move[] {
  // What is kept back has buttons of its own, in inputs-actions.tsx.
  if (!isOpen(rollout) || isKeptBack(rollout)) return [];
  if (rollout.state === 'paused') return ['resume', 'abort'];
  return rollout.waits?.for === 'promotion' || rollout.waits?.for === 'soak'
    ? ['promote', 'pause', 'abort']
    : ['pause', 'abort'];
}

/** The API steers whichever rollout is open. That must be the one that the user confirmed. */
async function steer(client: Client, move: Move, confirmed: Rollout): Promise<void> {
  const { namespace, beside, startedAt, step } = confirmed;
  const params = { namespace };
  const ifMatch = beside === 'inputs' ? undefined : await tagWhileLatest(client, confirmed);
  const { rollout, catchUp, inputs } = await client.call('GET /namespaces/:namespace/rollout', { params });
  const now = [rollout, catchUp, inputs].find((each) => each?.beside === beside && each?.startedAt === startedAt);
  if (!now || !movesFor(now).includes(move) || (move === 'promote' && now.step !== step))
    throw new TrueupError('overtaken', 'The rollout has moved on since. Nothing was changed.');
  const query = { inputs: beside === 'inputs' || undefined };
  await client.call(`POST /namespaces/:namespace/rollout/${move}`, { params, query, ifMatch });
}

interface Props {
  rollout: Rollout;
  onDone: () => void;
}

/** The buttons that steer a namespace's latest rollout, its catch-up or its staged inputs. */
export function SteeringActions({ rollout, onDone }: Props): VNode {
  return (
    <>
      {movesFor(rollout).map((move) => (
        <Action
          key={move}
          label={labels[move]}
          question={`${labels[move]} ${rolloutName(namedAs(rollout))}?`}
          dangerous={move === 'abort'}
          run={(client) => steer(client, move, rollout)}
          onDone={onDone}
        >
          <p>{effectOf(move, rollout)}</p>
        </Action>
      ))}
    </>
  );
}

/** Undoes a namespace's latest apply. */
export function RollBack({ rollout, onDone }: Props): VNode {
  const { namespace, revision, from } = rollout;
  const rollBack = async (client: Client, field: (name: string) => string): Promise<unknown> => {
    const ifMatch = await tagWhileLatest(client, rollout);
    return client.call('POST /namespaces/:namespace/rollback', {
      params: { namespace },
      ifMatch,
      body: { message: field('message') },
    });
  };
  return (
    <Action label="Roll back" question={`Roll back revision ${revision}?`} dangerous run={rollBack} onDone={onDone}>
      <p>
        Every host returns at once to {from === 0 ? 'an empty site' : 'what it held before'}, and reverts what revision{' '}
        {revision} introduced. {undoing}
      </p>
      {reasonField}
    </Action>
  );
}

export function RollBackTo({ namespace, revision }: { namespace: string; revision: number }): VNode {
  return (
    <Action
      label="Roll back to this"
      question={`Roll back to revision ${revision}?`}
      dangerous
      run={(client, field) =>
        client.call('POST /namespaces/:namespace/rollback', {
          params: { namespace },
          body: { revision, message: field('message') },
        })
      }
      onDone={() => go(linkTo(['revisions'], { namespace }))}
    >
      <p>
        Every host of the namespace {namespace} moves to it at once, with no canary, and an open rollout ends. {undoing}
      </p>
      {reasonField}
    </Action>
  );
}
