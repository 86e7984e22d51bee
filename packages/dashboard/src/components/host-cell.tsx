import { shownState } from '@trueup/shared/api/reboot-wording';
import { Component, type VNode } from 'preact';
import { linkTo } from '../address.ts';
import { withVisibleControls } from '../wording.ts';
import { lookOf, Status } from './status.tsx';

export interface CellHost {
  name: string;
  state: string;
  connected?: boolean;
  message?: string;
  labels?: Record<string, string>;
  ephemeral?: string;
  reboot?: { phase: string };
  draining?: { complete: boolean };
  /** The resource that was repaired a moment ago. */
  repaired?: string;
}

function Summary({ host }: { host: CellHost }): VNode {
  const { name, connected, message, repaired, ephemeral, labels = {} } = host;
  const pairs = Object.entries(labels).map((pair) => pair.join('='));
  return (
    <>
      <strong>{name}</strong>
      <span class="line">
        <Status of={shownState(host)} />
        {connected === false && <Status of="offline" />}
        {host.draining && <Status of={host.draining.complete ? 'drained' : 'draining'} />}
        {repaired && <Status of="repaired" />}
        {ephemeral && <span class="muted">ephemeral</span>}
      </span>
      <span class="clamped muted">{withVisibleControls(message ?? repaired ?? pairs.join(' '))}</span>
    </>
  );
}

interface CellProps {
  host: CellHost;
  index: number;
  card: boolean;
  tabStop: boolean;
}

/** A host that has not changed is the same object, so an event redraws one cell and not ten thousand. */
export class Cell extends Component<CellProps> {
  override shouldComponentUpdate({ host, index, card, tabStop }: CellProps): boolean {
    return (
      host !== this.props.host ||
      index !== this.props.index ||
      card !== this.props.card ||
      tabStop !== this.props.tabStop
    );
  }

  render({ host, index, card, tabStop }: CellProps): VNode {
    const { name, state, connected, repaired } = host;
    return (
      <a
        href={linkTo(['hosts', name])}
        aria-label={`${name}: ${shownState(host)}${connected === false ? ', offline' : ''}${host.draining ? ', draining' : ''}${repaired ? ', just repaired' : ''}`}
        data-index={index}
        data-look={lookOf(repaired && state === 'converged' ? 'repaired' : state)}
        class={`${card ? 'card' : 'tile'}${connected === false ? ' offline' : ''}`}
        tabIndex={tabStop ? 0 : -1}
      >
        {card && <Summary host={host} />}
      </a>
    );
  }
}

const tooltipWidth = 280;
const tooltipRoom = 130;

export function Tooltip({ host, over }: { host: CellHost; over: DOMRect }): VNode {
  const { clientWidth, clientHeight } = document.documentElement;
  const left = Math.max(8, Math.min(over.left, clientWidth - tooltipWidth - 8));
  const side =
    over.bottom + tooltipRoom < clientHeight
      ? { top: `${over.bottom + 8}px` }
      : { bottom: `${clientHeight - over.top + 8}px` };
  return (
    <div class="tooltip" role="tooltip" style={{ left: `${left}px`, width: `${tooltipWidth}px`, ...side }}>
      <Summary host={host} />
    </div>
  );
}
