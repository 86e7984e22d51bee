import { Component, type VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { linkTo } from '../shell/address.ts';
import { lookOf, Status } from './status.tsx';

export interface CellHost {
  name: string;
  state: string;
  connected?: boolean;
  message?: string;
  labels?: Record<string, string>;
}

export type CellSize = 'card' | 'large' | 'small' | 'tiny';

/** Cells shrink as a fleet grows, so that it stays within about one screen. */
export function cellSizeFor(hosts: number): CellSize {
  if (hosts <= 48) return 'card';
  if (hosts <= 800) return 'large';
  return hosts <= 3000 ? 'small' : 'tiny';
}

function Summary({ host: { name, state, connected, message, labels = {} } }: { host: CellHost }): VNode {
  const pairs = Object.entries(labels).map((pair) => pair.join('='));
  return (
    <>
      <strong>{name}</strong>
      <span class="line">
        <Status of={state} />
        {connected === false && <Status of="offline" />}
      </span>
      <span class="clamped muted">{message ?? pairs.join(' ')}</span>
    </>
  );
}

interface CellProps {
  host: CellHost;
  card: boolean;
  tabStop: boolean;
}

/** A host that has not changed is the same object, so an event redraws one cell and not ten thousand. */
class Cell extends Component<CellProps> {
  override shouldComponentUpdate({ host, card, tabStop }: CellProps): boolean {
    return host !== this.props.host || card !== this.props.card || tabStop !== this.props.tabStop;
  }

  render({ host, card, tabStop }: CellProps): VNode {
    const { name, state, connected } = host;
    return (
      <a
        href={linkTo(['hosts', name])}
        aria-label={`${name}: ${state}${connected === false ? ', offline' : ''}`}
        data-look={lookOf(state)}
        class={connected === false ? 'offline' : undefined}
        tabIndex={tabStop ? 0 : -1}
      >
        {card && <Summary host={host} />}
      </a>
    );
  }
}

const tooltipWidth = 280;
const tooltipRoom = 130;

function Tooltip({ host, over }: { host: CellHost; over: DOMRect }): VNode {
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

const indexOf = (cell: Element): number => Array.prototype.indexOf.call(cell.parentElement?.children, cell);

function moveFocus(event: KeyboardEvent, grid: HTMLElement): void {
  if (!(event.target instanceof HTMLAnchorElement) || event.altKey || event.metaKey) return;
  const columns = getComputedStyle(grid).gridTemplateColumns.split(' ').length;
  const at = indexOf(event.target);
  const targets: Record<string, number> = {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - columns,
    ArrowDown: at + columns,
    Home: 0,
    End: grid.childElementCount - 1,
  };
  const next = grid.children[targets[event.key] ?? -1];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}

/** One cell for each host. Tab stops once, and the arrow keys move within. */
export function HostCells({ hosts, size, label }: { hosts: CellHost[]; size: CellSize; label: string }): VNode {
  const [tabStop, setTabStop] = useState(0);
  const [pointed, setPointed] = useState<{ index: number; box: DOMRect }>();
  // They have no keys: matching ten thousand keys after a filter has changed takes quadratic time.
  const cells = useMemo(() => {
    const stop = Math.min(tabStop, hosts.length - 1);
    return (
      <>
        {hosts.map((host, index) => (
          <Cell host={host} card={size === 'card'} tabStop={index === stop} />
        ))}
      </>
    );
  }, [hosts, size, tabStop]);

  const point = ({ target, type }: Event): void => {
    if (!(target instanceof HTMLAnchorElement)) return;
    const index = indexOf(target);
    if (type === 'focusin') setTabStop(index);
    setPointed({ index, box: target.getBoundingClientRect() });
  };
  const pointedHost = size !== 'card' && pointed && hosts[pointed.index];
  return (
    <>
      <nav
        class={`cells ${size}`}
        aria-label={label}
        onKeyDown={(event) => moveFocus(event, event.currentTarget)}
        onPointerOver={point}
        onFocusIn={point}
        onPointerLeave={() => setPointed(undefined)}
        onFocusOut={() => setPointed(undefined)}
      >
        {cells}
      </nav>
      {pointedHost && <Tooltip host={pointedHost} over={pointed.box} />}
    </>
  );
}
