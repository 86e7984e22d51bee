import { groupBy } from '@trueup/shared/group-by';
import type { ComponentChildren, VNode } from 'preact';
import { HostLinks } from '../components/links.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Status } from '../components/status.tsx';
import { Message } from '../components/texts.tsx';

interface Props {
  title: string;
  of: { host: string; status: string; message?: string }[];
  /** The tab of a host's view that its link opens. */
  tab?: string;
  aside?: ComponentChildren;
}

/** Each message once, with the hosts that share it. Nothing, if there are none. */
export function HostMessages({ title, of, tab, aside }: Props): VNode | null {
  if (of.length === 0) return null;
  const groups = [...groupBy(of, ({ status, message }) => `${status} ${message}`)];
  return (
    <Panel title={title} aside={aside}>
      <Rows of={groups.sort(([, a], [, b]) => b.length - a.length)} first={10} keyOf={([key]) => key}>
        {([, members]) => (
          <>
            <div class="line">
              <Status of={members[0].status} />
              <HostLinks names={members.map(({ host }) => host)} tab={tab} />
            </div>
            <Message text={members[0].message} />
          </>
        )}
      </Rows>
    </Panel>
  );
}
