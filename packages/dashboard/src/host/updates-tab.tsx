import type { UpdateDetail } from '@trueup/shared/api/updates';
import { rebootInWords } from '@trueup/shared/api/wording';
import type { VNode } from 'preact';
import { Empty, Panel, Properties } from '../components/panel.tsx';
import { Table } from '../components/table.tsx';
import { Message } from '../components/texts.tsx';
import { Ago } from '../components/time.tsx';
import { number, withVisibleControls } from '../wording.ts';

const title = 'Pending updates, as the host reports them';

function Reported({ updates }: { updates: UpdateDetail }): VNode {
  const { count, packages, listsDate, updatesReason, rebootReason } = updates;
  const more = (count ?? 0) - packages.length;
  return (
    <>
      <Properties
        of={{
          'Package lists dated': listsDate && <Ago at={listsDate} />,
          'Not known': updatesReason && <Message text={updatesReason} />,
          [`Reboot ${rebootInWords(updates)}`]: rebootReason && <Message text={rebootReason} />,
        }}
      />
      <Panel title={title}>
        <Table
          rows={packages}
          wide={['Package']}
          empty={count === 0 ? 'Its package lists have no update.' : 'It is not known which updates are pending.'}
          columns={{
            Package: ({ name }) => <code>{withVisibleControls(name)}</code>,
            Installed: ({ installed }) => withVisibleControls(installed),
            Available: ({ candidate }) => withVisibleControls(candidate),
            Kind: ({ security }) => (security ? 'security' : ''),
          }}
        />
        {more > 0 && <Empty>And {number(more)} more, which the host did not list.</Empty>}
      </Panel>
    </>
  );
}

export function UpdatesTab({ updates }: { updates: UpdateDetail | undefined }): VNode {
  if (updates) return <Reported updates={updates} />;
  return (
    <Panel title={title}>
      <Empty>It has not reported its updates.</Empty>
    </Panel>
  );
}
