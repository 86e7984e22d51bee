import type { Outcome, ResultGroup } from '@trueup/shared/api/run-results';
import { exitNote, outputLines, ownMessage } from '@trueup/shared/api/run-wording';
import type { StepReport } from '@trueup/shared/protocol/runs';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { linkWith } from '../address.ts';
import { Rows, useShowMore } from '../components/show-more.tsx';
import { Status } from '../components/status.tsx';
import { Diff, Message, ResourceName } from '../components/texts.tsx';
import { count, withVisibleControls } from '../wording.ts';

function Output({ name, text }: { name: 'stdout' | 'stderr'; text: string }): VNode | null {
  const [lines, more] = useShowMore(
    useMemo(() => outputLines(text), [text]),
    20,
  );
  if (text === '') return null;
  return (
    <figure class={`output ${name}`}>
      <figcaption>{name}</figcaption>
      <div class="diff">
        {lines.map((line) => (
          <div>{withVisibleControls(line)}</div>
        ))}
        {more}
      </div>
    </figure>
  );
}

function Steps({ of }: { of: StepReport[] }): VNode {
  const [shown, more] = useShowMore(of, 20);
  return (
    <div class="inset">
      {shown.map(({ resource, status, message, diff }) => (
        <div class="run-step">
          <Status of={status} />
          <div>
            <ResourceName id={resource} />
            <Message text={message} />
            <Diff subject={resource} diff={diff} />
          </div>
        </div>
      ))}
      {more}
    </div>
  );
}

export function OutcomeDetails({ of }: { of: Outcome }): VNode {
  return (
    <>
      <Message text={ownMessage(of)} />
      {of.steps && of.steps.length > 0 && <Steps of={of.steps} />}
      <Output name="stdout" text={of.stdout} />
      <Output name="stderr" text={of.stderr} />
    </>
  );
}

/** Each name leads to that host's own result. */
export function RunHostLinks({ names }: { names: string[] }): VNode {
  const [shown, more] = useShowMore(names, 8);
  return (
    <div class="names">
      {shown.map((name) => (
        <a href={linkWith({ host: name, status: undefined, search: undefined })}>{name}</a>
      ))}
      {more}
    </div>
  );
}

const keyOf = ({ id, outcome }: ResultGroup): string => `${outcome.status} ${id}`;

export function ResultGroups({ of, empty }: { of: ResultGroup[]; empty: string }): VNode {
  return (
    <Rows of={of} first={20} keyOf={keyOf} empty={empty}>
      {({ outcome, hosts }) => (
        <>
          <div class="line">
            <Status of={outcome.status} />
            {hosts.length > 1 && <strong>{count(hosts.length, 'host')}</strong>}
            <RunHostLinks names={hosts} />
            <span class="muted end">{exitNote(outcome)}</span>
          </div>
          <OutcomeDetails of={outcome} />
        </>
      )}
    </Rows>
  );
}
