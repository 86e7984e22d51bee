import { describeRenaming } from '@trueup/shared/api/rename-wording';
import type { VNode } from 'preact';
import { go, linkTo, useParam } from '../address.ts';
import { useIsFleetAdmin } from '../api/session.ts';
import { useQuery } from '../api/use-query.ts';
import { Action } from '../components/action.tsx';
import { Heading } from '../components/heading.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Message } from '../components/texts.tsx';
import { withVisibleControls } from '../wording.ts';

/** Each of these only leads to a view that shows what would happen, and asks there. */
export function LifecycleActions({ host }: { host: string }): VNode | null {
  if (!useIsFleetAdmin()) return null;
  return (
    <>
      <Action
        label="Rename"
        question={`Rename ${host}?`}
        run={async (_client, field) => go(linkTo(['hosts', host, 'rename'], { to: field('name') }))}
        onDone={() => {}}
      >
        <p>You see what the new name would change before anything does.</p>
        <label class="field">
          New name
          <input name="name" maxLength={253} autocomplete="off" required />
        </label>
      </Action>
      <button type="button" onClick={() => go(linkTo(['removal'], { host }))}>
        Remove…
      </button>
    </>
  );
}

export function RenameView({ host }: { host: string }): VNode {
  const name = useParam('to') ?? '';
  const params = { host };
  const answer = useQuery([host, name], (client) =>
    client.call('POST /hosts/:host/rename', { params, body: { name, preview: true } }),
  );
  const confirm = answer.data?.digest;
  return (
    <>
      <Heading title={`Rename ${host} to ${name}`}>
        {confirm && (
          <Action
            label="Rename"
            question={`Rename ${host} to ${name}?`}
            run={(client) =>
              client.call('POST /hosts/:host/rename', { params, body: { name, confirm } }).catch((error: unknown) => {
                answer.refresh();
                throw error;
              })
            }
            onDone={() => go(linkTo(['hosts', name]))}
          >
            <p>It keeps its key, history, store, holds and labels. Nothing is reverted.</p>
          </Action>
        )}
      </Heading>
      <Loaded answer={answer}>
        {(renaming) => (
          <Panel title="What changes">
            <Rows of={describeRenaming(renaming)} empty="It keeps its policies as they are.">
              {({ line, details }) => (
                <>
                  <strong>{withVisibleControls(line)}</strong>
                  {details.length > 0 && <Message text={details.join('\n')} />}
                </>
              )}
            </Rows>
          </Panel>
        )}
      </Loaded>
    </>
  );
}
