import type { VNode } from 'preact';
import { useSession } from '../api/session.ts';
import { Empty, Panel } from '../components/panel.tsx';
import { Command } from '../components/texts.tsx';

export function FirstHost(): VNode {
  const { caller } = useSession();
  if (caller.limited) {
    return (
      <Panel title="No hosts yet">
        <Empty>
          No host belongs to {caller.namespaces.join(' or ')}. An admin gives hosts to a namespace with{' '}
          <code>trueup namespace grant</code>.
        </Empty>
      </Panel>
    );
  }
  return (
    <Panel title="Join the first host">
      <ol class="steps">
        <li>
          <strong>Make a join token.</strong> It takes an admin, and fixes the host's labels and the names it may take.
          <Command line="trueup join-token create --label role=web --name 'web-*'" />
        </li>
        <li>
          <strong>Run this on the host, as root.</strong> The host appears here as soon as it connects.
          <Command line="trueup-agent install --join TOKEN --name web-1" />
          <span class="muted">
            No agent there yet? Add <code>--bootstrap</code> to the first command, and get one line that installs it
            too.
          </span>
        </li>
        <li>
          <strong>Say what it should be.</strong> Write a small site, read the plan, and apply it.
          <Command line="trueup init site && trueup apply site" />
        </li>
      </ol>
    </Panel>
  );
}
