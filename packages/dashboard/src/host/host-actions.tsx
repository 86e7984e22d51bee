import type { HostDetail } from '@trueup/shared/api/hosts';
import type { VNode } from 'preact';
import { Action } from '../components/action.tsx';
import { DrainAction } from './drain.tsx';
import { ResumeAction } from './holds.tsx';
import { LifecycleActions } from './rename.tsx';

export function HostActions({ host, onDone }: { host: HostDetail; onDone: () => void }): VNode {
  const params = { host: host.name };
  return (
    <>
      {host.resources.some(({ status }) => ['failed', 'flapping', 'unknown'].includes(status)) && (
        <Action
          label="Retry"
          question={`Retry on ${host.name}?`}
          run={(client) => client.call('POST /hosts/:host/retry', { params })}
          onDone={onDone}
        >
          <p>Failed and flapping resources are tried again now. A command that a crash interrupted runs again.</p>
        </Action>
      )}
      {host.reboot?.hasTurn && (
        <Action
          label="End turn"
          question={`End the turn of ${host.name}?`}
          run={(client) => client.call('POST /hosts/:host/end-turn', { params })}
          onDone={onDone}
        >
          <p>The next host is then rebooted, though this one has not shown that it works after its reboot.</p>
        </Action>
      )}
      <DrainAction host={host} onDone={onDone} />
      <ResumeAction host={host} onDone={onDone} />
      <Action
        label="Pause"
        question={`Pause ${host.name}?`}
        run={(client, field) =>
          client.call('POST /hosts/:host/pause', { params, body: { for: field('for'), reason: field('reason') } })
        }
        onDone={onDone}
      >
        <p>Once the host has the hold, nothing is changed there until it ends. Drift is still reported.</p>
        <label class="field">
          Reason
          <input name="reason" maxLength={1000} autocomplete="off" required />
        </label>
        <label class="field">
          For how long
          <input name="for" defaultValue="1h" autocomplete="off" required />
        </label>
      </Action>
      <LifecycleActions host={host.name} />
    </>
  );
}
