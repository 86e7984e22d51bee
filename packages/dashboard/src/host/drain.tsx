import type { HostStatus } from '@trueup/shared/api/hosts';
import { policyName } from '@trueup/shared/api/wording';
import { describeAwaited, describeHolders, unreadDrainWarning } from '@trueup/shared/drain-wording';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import { Action } from '../components/action.tsx';
import { Notice } from '../components/notice.tsx';
import { Message } from '../components/texts.tsx';
import { Ago } from '../components/time.tsx';

export function DrainAction({ host, onDone }: { host: HostStatus; onDone: () => void }): VNode {
  const params = { host: host.name };
  if (!host.draining) {
    return (
      <Action
        label="Drain"
        question={`Drain ${host.name}?`}
        run={(client) => client.call('POST /hosts/:host/drain', { params })}
        onDone={onDone}
      >
        <p>Every host whose templates read its draining, such as a balancer, changes at once, without a canary.</p>
      </Action>
    );
  }
  const hasRun = host.draining.holders.some(({ run }) => run !== undefined);
  return (
    <Action
      label="Undrain"
      question={`Undrain ${host.name}?`}
      dangerous={hasRun}
      run={(client) => client.call('POST /hosts/:host/undrain', { params })}
      onDone={onDone}
    >
      <p>This ends the drain by {describeHolders(host.draining)}, and the host's readers take it back.</p>
      {hasRun && <p>A run may still be at work on the host, or may have left it broken.</p>}
    </Action>
  );
}

export function DrainNotice({ host }: { host: HostStatus }): VNode | null {
  const drain = host.draining ?? host.undraining;
  if (!drain) return null;
  const { draining, complete, since, unread, waitingFor, waitsForOthers } = drain;
  return (
    <Notice status={complete ? 'drained' : 'draining'}>
      <strong>{complete ? 'Drained' : draining ? 'Draining' : 'Undraining'}</strong>{' '}
      <span class="muted">
        {draining && `by ${describeHolders(drain)}, `}begun {since && <Ago at={since} />}
      </span>
      {unread && <p>{unreadDrainWarning}</p>}
      {!complete && waitingFor.length === 0 && <p>It waits for {describeAwaited(drain)}.</p>}
      {waitingFor.map((reader) => (
        <div>
          It waits for {policyName(reader)} on <a href={linkTo(['hosts', reader.host])}>{reader.host}</a>:{' '}
          {reader.reason}.{reader.message && <Message text={reader.message} />}
        </div>
      ))}
      {waitingFor.length > 0 && waitsForOthers && <p>It waits for other readers too.</p>}
    </Notice>
  );
}
