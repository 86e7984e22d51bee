import type { ComponentChildren, VNode } from 'preact';
import type { Answer } from '../api/use-query.ts';
import { Notice } from './notice.tsx';

interface Props<Data> {
  answer: Answer<Data>;
  children: (data: Data) => ComponentChildren;
}

export function Loaded<Data>({ answer: { data, error }, children }: Props<Data>): VNode {
  return (
    <>
      {error !== undefined && <Notice status="failed">{error}</Notice>}
      {data !== undefined && children(data)}
      {data === undefined && error === undefined && <p class="empty loading">Loading…</p>}
    </>
  );
}
