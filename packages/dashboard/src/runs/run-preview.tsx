import { paceOf, type Reason, sortOut, subjectOf } from '@trueup/shared/api/run-wording';
import type { RunPreview } from '@trueup/shared/api/runs';
import type { VNode } from 'preact';
import { Notice } from '../components/notice.tsx';
import { useShowMore } from '../components/show-more.tsx';
import { Message, ResourceName } from '../components/texts.tsx';
import { count, withVisibleControls } from '../wording.ts';

export function StepList({ of }: { of: string[] }): VNode {
  const [shown, more] = useShowMore(of, 10);
  return (
    <>
      <ol class="step-list">
        {shown.map((id) => (
          <li>
            <ResourceName id={id} />
          </li>
        ))}
      </ol>
      {more}
    </>
  );
}

/** They are not links, because following one would lose the form. */
function Names({ of, first }: { of: string[]; first: number }): VNode {
  const [shown, more] = useShowMore(of, first);
  return (
    <div class="names">
      {shown.map((name) => (
        <span>{name}</span>
      ))}
      {more}
    </div>
  );
}

function Reasons({ of, status, verb }: { of: Reason[]; status: string; verb: string }): VNode {
  const [shown, more] = useShowMore(of, 3);
  return (
    <>
      {shown.map(({ reason, hosts }) => (
        <Notice status={status}>
          <strong>
            {count(hosts.length, 'host')} {verb}
          </strong>
          <Names of={hosts} first={6} />
          <Message text={reason} />
        </Notice>
      ))}
      {more}
    </>
  );
}

/** What the user agrees to. The command is shown whole, however long it is. */
export function PreviewDetails({ preview }: { preview: RunPreview }): VNode {
  const { running, waiting, skipped } = sortOut(preview);
  return (
    <>
      <pre>{withVisibleControls(subjectOf(preview))}</pre>
      {preview.steps && <StepList of={preview.steps} />}
      <p class="muted">{withVisibleControls(paceOf(preview, running.length))}</p>
      {running.length > 0 && <Names of={running} first={30} />}
      <Reasons of={waiting} status="waiting" verb="will wait" />
      <Reasons of={skipped} status="kept" verb="will be skipped" />
    </>
  );
}
