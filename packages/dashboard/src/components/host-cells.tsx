import type { RefObject, VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { Cell, type CellHost, Tooltip } from './host-cell.tsx';

/** Sizes are in pixels. A `card` is a cell with room for text, and stretches to fill its row. */
export interface CellSize {
  card: boolean;
  width: number;
  gap: number;
}

const sizes = {
  card: { card: true, width: 240, gap: 10 },
  large: { card: false, width: 22, gap: 3 },
  small: { card: false, width: 14, gap: 2 },
  tiny: { card: false, width: 8, gap: 1 },
};

/** Cells shrink as a fleet grows, so that it stays within about one screen. */
export function cellSizeFor(hosts: number): CellSize {
  if (hosts <= 48) return sizes.card;
  if (hosts <= 800) return sizes.large;
  return hosts <= 3000 ? sizes.small : sizes.tiny;
}

/** The browser lays out and paints each band of rows by itself, and skips those that are out of sight. */
const rowsPerBand = 4;

/** How many cells fit side by side; 0 until the element has been measured. */
function useColumns(element: RefObject<HTMLElement | null>, { width, gap }: CellSize): number {
  const [room, setRoom] = useState(0);
  useLayoutEffect(() => {
    const measure = (): void => setRoom(element.current?.clientWidth ?? 0);
    // Changing the height inside the observer's callback would make the browser report a loop.
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    if (element.current) observer.observe(element.current);
    measure();
    return () => observer.disconnect();
  }, []);
  return room === 0 ? 0 : Math.max(1, Math.floor((room + gap) / (width + gap)));
}

// Cells have no keys: matching ten thousand keys after a filter has changed takes quadratic time.
function bandsOf(hosts: CellHost[], { card, width, gap }: CellSize, columns: number, tabStop: number): VNode[] {
  const perBand = card ? hosts.length : columns * rowsPerBand;
  return Array.from({ length: columns && Math.ceil(hosts.length / perBand) }, (_, band) => {
    const first = band * perBand;
    const members = hosts.slice(first, first + perBand);
    const height = card ? undefined : `${Math.ceil(members.length / columns) * (width + gap) - gap}px`;
    return (
      <div class="band" style={{ height }}>
        {members.map((host, offset) => (
          <Cell host={host} index={first + offset} card={card} tabStop={first + offset === tabStop} />
        ))}
      </div>
    );
  });
}

/** One cell for each host. The grid is one stop for Tab, and the arrow keys move between cells. */
export function HostCells({ hosts, size, label }: { hosts: CellHost[]; size: CellSize; label: string }): VNode {
  const grid = useRef<HTMLElement>(null);
  const columns = useColumns(grid, size);
  const [focused, setFocused] = useState(0);
  const [pointed, setPointed] = useState<{ index: number; box: DOMRect }>();
  const last = hosts.length - 1;
  const tabStop = Math.min(focused, last);
  const bands = useMemo(() => <>{bandsOf(hosts, size, columns, tabStop)}</>, [hosts, size, columns, tabStop]);

  const point = ({ target, type }: Event): void => {
    if (!(target instanceof HTMLAnchorElement)) return;
    const index = Number(target.dataset.index);
    if (type === 'focusin') setFocused(index);
    setPointed({ index, box: target.getBoundingClientRect() });
  };
  const move = (event: KeyboardEvent): void => {
    const steps: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
    const step = { ...steps, Home: -tabStop, End: last - tabStop }[event.key];
    if (step === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    grid.current?.querySelector<HTMLElement>(`[data-index="${tabStop + step}"]`)?.focus();
  };
  const pointedHost = !size.card && pointed && hosts[pointed.index];
  return (
    <>
      <nav
        ref={grid}
        class={size.card ? 'cells cards' : 'cells tiles'}
        style={{ '--cell': `${size.width}px`, '--gap': `${size.gap}px` }}
        aria-label={label}
        onKeyDown={move}
        onPointerOver={point}
        onFocusIn={point}
        onPointerLeave={() => setPointed(undefined)}
        onFocusOut={() => setPointed(undefined)}
      >
        {bands}
      </nav>
      {pointedHost && <Tooltip host={pointedHost} over={pointed.box} />}
    </>
  );
}
