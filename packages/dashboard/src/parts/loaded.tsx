import type { ComponentChildren, VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { SessionContext } from '../api/session.ts';
import type { Answer } from '../api/use-query.ts';
import { Notice } from './notice.tsx';

interface Props<Data> {
  answer: Answer<Data>;
  children: (data: Data) => ComponentChildren;
}

export function Loaded<Data>({ answer: { data, error }, children }: Props<Data>): VNode {
  // One notice says that the server is lost. Every panel need not say it again.
  const isSaid = useContext(SessionContext)?.live.lostSince.value !== undefined && data !== undefined;
  return (
    <>
      {error !== undefined && !isSaid && <Notice status="failed">{error}</Notice>}
      {data !== undefined && children(data)}
      {data === undefined && error === undefined && <p class="empty loading">Loading…</p>}
    </>
  );
}
