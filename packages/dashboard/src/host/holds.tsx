import type { HoldEntry, HostDetail } from '@trueup/shared/api/hosts';
import { isEndless } from '@trueup/shared/endless';
import type { VNode } from 'preact';
import { useSession } from '../api/session.ts';
import { Action } from '../components/action.tsx';
import { Notice } from '../components/notice.tsx';
import { Message, ResourceName } from '../components/texts.tsx';
import { Ago } from '../components/time.tsx';

interface Props {
  host: HostDetail;
  onDone: () => void;
}

function Hold({ hold: { id, resource, by, setOn, until, reason } }: { hold: HoldEntry }): VNode {
  return (
    <>
      <strong>Hold on {resource ? <ResourceName id={resource} /> : 'the whole host'}</strong>{' '}
      <span class="muted">
        set by {by} on the {setOn}, ends {isEndless(until) ? 'when it is resumed' : <Ago at={until} />}, id{' '}
        <code>{id}</code>
      </span>
      <Message text={reason} />
    </>
  );
}

/** Ends the holds that it names, by their ids. So one that is set while the dialog is open stays. */
function EndHolds({
  host,
  onDone,
  holds,
  label,
  question,
}: Props & { holds: HoldEntry[]; label: string; question: string }): VNode {
  const { caller } = useSession();
  const others = [...new Set(holds.map(({ by }) => by))].filter((by) => by !== caller.name);
  const body = { hold: holds.map(({ id }) => id) };
  return (
    <Action
      label={label}
      question={question}
      dangerous={others.length > 0}
      run={(client) => client.call('POST /hosts/:host/resume', { params: { host: host.name }, body })}
      onDone={onDone}
    >
      {others.length > 0 && (
        <p>This ends a hold that someone else set: {others.join(', ')} may still be at work there.</p>
      )}
      {holds.map((hold) => (
        <Notice status="paused">
          <Hold hold={hold} />
        </Notice>
      ))}
      <p>What was changed by hand is put back, unless another hold covers it.</p>
    </Action>
  );
}

const setOnServer = ({ holds }: HostDetail): HoldEntry[] => holds.filter(({ setOn }) => setOn === 'server');

export function ResumeAction({ host, onDone }: Props): VNode | null {
  const holds = setOnServer(host);
  if (holds.length === 0) return null;
  return <EndHolds host={host} onDone={onDone} holds={holds} label="Resume" question={`Resume ${host.name}?`} />;
}

export function HoldNotices({ host, onDone }: Props): VNode {
  const hasSeveral = setOnServer(host).length > 1;
  return (
    <>
      {host.holds.map((hold) => (
        <Notice key={hold.id} status={hold.delivered ? 'paused' : 'pending'}>
          <Hold hold={hold} />
          {!hold.delivered && (
            <p>
              <strong>Not yet delivered.</strong> {host.connected ? 'The host has not taken it' : 'The host is offline'}
              , so its agent may still undo your edits. To stop it now, run <code>trueup-agent pause</code> on the host.
            </p>
          )}
          {hasSeveral && hold.setOn === 'server' && (
            <EndHolds
              host={host}
              onDone={onDone}
              holds={[hold]}
              label="End this hold"
              question={`End a hold on ${host.name}?`}
            />
          )}
        </Notice>
      ))}
      {host.endedHolds?.map((hold) => (
        <Notice key={hold.id} status="pending">
          <Hold hold={hold} />
          <p>
            <strong>The resume is not yet delivered.</strong> The host keeps this hold until it hears of that, or the
            hold expires.
          </p>
        </Notice>
      ))}
    </>
  );
}
