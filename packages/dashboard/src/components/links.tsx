import type { VNode } from 'preact';
import { linkTo, linkWith, useAddress, useParam } from '../address.ts';
import { useShowMore } from './show-more.tsx';

export function HostLink({ name, tab }: { name: string; tab?: string }): VNode {
  return <a href={linkTo(tab ? ['hosts', name, tab] : ['hosts', name])}>{name}</a>;
}

export function HostLinks({ names, tab, first = 6 }: { names: string[]; tab?: string; first?: number }): VNode {
  const [shown, more] = useShowMore(names, first);
  return (
    <div class="names">
      {shown.map((name) => (
        <HostLink name={name} tab={tab} />
      ))}
      {more}
    </div>
  );
}

/** Each tab's name and address. */
export function Tabs({ of }: { of: Record<string, string> }): VNode {
  const path = useAddress().pathname.replace(/\/$/, '');
  return (
    <nav class="tabs" aria-label="Tabs">
      {Object.entries(of).map(([name, link]) => (
        <a href={link} aria-current={link.split('?')[0] === path ? 'page' : undefined}>
          {name}
        </a>
      ))}
    </nav>
  );
}

export const rowsPerPage = 50;

/** Links to the other pages of a list that is sorted newest first. */
export function Pager({ nextCursor }: { nextCursor?: string }): VNode | null {
  const cursor = useParam('cursor');
  if (!cursor && !nextCursor) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {cursor && <a href={linkWith({})}>← Newest</a>}
      {nextCursor && <a href={linkWith({ cursor: nextCursor })}>Older →</a>}
    </nav>
  );
}
