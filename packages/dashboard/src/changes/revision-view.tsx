import type { VNode } from 'preact';
import { go, linkTo, useParam } from '../address.ts';
import { useQuery } from '../api/use-query.ts';
import { useNamespace } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Diff } from '../components/texts.tsx';
import { count } from '../wording.ts';
import { RollBackTo } from './rollout-actions.tsx';

interface Span {
  namespace: string;
  from: number;
  to: number;
}

export function SiteDifference({ namespace, from, to }: Span): VNode {
  const call = { params: { namespace, revision: String(to) }, query: { from } };
  const answer = useQuery([call], (client) => client.call('GET /namespaces/:namespace/revisions/:revision/diff', call));
  return (
    <Panel
      title={`From ${from === 0 ? 'an empty site' : `revision ${from}`} to revision ${to}`}
      aside={answer.data && count(answer.data.files.length, 'file')}
    >
      <Loaded answer={answer}>
        {({ files }) => (
          <Rows of={files} keyOf={({ path }) => path} empty="Their files are the same.">
            {({ path, action, diff }) => (
              <>
                <div class="line">
                  <span class="chip">{action}</span>
                  <code>{path}</code>
                </div>
                <Diff subject={path} diff={diff} />
              </>
            )}
          </Rows>
        )}
      </Loaded>
    </Panel>
  );
}

function SpanForm({ namespace, from, to }: Span): VNode {
  const submit = (event: Event, form: HTMLFormElement): void => {
    event.preventDefault();
    const fields = new FormData(form);
    go(linkTo(['revisions', Number(fields.get('to'))], { from: Number(fields.get('from')), namespace }));
  };
  return (
    <form class="controls" onSubmit={(event) => submit(event, event.currentTarget)}>
      <label>
        From <input name="from" type="number" min={0} defaultValue={String(from)} required />
      </label>
      <label>
        to <input name="to" type="number" min={0} defaultValue={String(to)} required />
      </label>
      <button type="submit">Compare</button>
    </form>
  );
}

export function RevisionView({ revision }: { revision: number }): VNode {
  const namespace = useNamespace();
  const span = { namespace, from: Number(useParam('from') ?? Math.max(0, revision - 1)), to: revision };
  return (
    <>
      <Heading title={`Revision ${revision}`} note={namespace !== 'default' && `of ${namespace}`}>
        <SpanForm key={span.from} {...span} />
        {revision > 0 && <RollBackTo namespace={namespace} revision={revision} />}
      </Heading>
      <SiteDifference {...span} />
    </>
  );
}
