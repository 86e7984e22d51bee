import type { HistoryEntry } from '@trueup/shared/api/rollouts';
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

const moves = {
  pause: ['Pause', 'No further step starts. Hosts that have the revision keep it.'],
  resume: ['Resume', 'The current step is judged anew, and the rollout goes on.'],
  abort: ['Abort', 'The rollout ends for good. Each host keeps the revision that it has now.'],
} as const;

/** The buttons that steer or undo a namespace's latest change. */
export function RolloutActions({ rollout, onDone }: { rollout: HistoryEntry; onDone: () => void }): VNode {
  const { namespace, revision, from, state, kind } = rollout;
  const params = { namespace };
  const offered = isOpen(rollout) ? ([state === 'paused' ? 'resume' : 'pause', 'abort'] as const) : [];
  const rollBack = async (client: Client, field: (name: string) => string): Promise<unknown> => {
    const ifMatch = await tagWhileLatest(client, rollout);
    return client.call('POST /namespaces/:namespace/rollback', {
      params,
      ifMatch,
      body: { message: field('message') },
    });
  };
  return (
    <>
      {offered.map((move) => (
        <Action
          label={moves[move][0]}
          question={`${moves[move][0]} the rollout of revision ${revision}?`}
          dangerous={move === 'abort'}
          run={async (client) => {
            const ifMatch = await tagWhileLatest(client, rollout);
            await client.call(`POST /namespaces/:namespace/rollout/${move}`, { params, ifMatch });
          }}
          onDone={onDone}
        >
          <p>{moves[move][1]}</p>
        </Action>
      ))}
      {kind === 'apply' && (
        <Action label="Roll back" question={`Roll back revision ${revision}?`} dangerous run={rollBack} onDone={onDone}>
          <p>
            Every host returns at once to {from === 0 ? 'an empty site' : 'what it held before'}, and reverts what
            revision {revision} introduced. {undoing}
          </p>
          {reasonField}
        </Action>
      )}
    </>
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
