import type { MaintenanceWindow } from '@trueup/language/site/rollout-settings';

const weekdays = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];

function isWithin({ days, from, to, timezone }: MaintenanceWindow, now: number): boolean {
  const format = {
    timeZone: timezone,
    weekday: 'short',
    hour: 'numeric',
    minute: 'numeric',
    hourCycle: 'h23',
  } as const;
  const parts = new Intl.DateTimeFormat('en-US', format).formatToParts(now);
  const part = (type: string): string => parts.find((each) => each.type === type)?.value ?? '';
  const day = weekdays.indexOf(part('weekday'));
  const minute = Number(part('hour')) * 60 + Number(part('minute'));
  if (from < to) return days.includes(day) && minute >= from && minute < to;
  return (days.includes(day) && minute >= from) || (days.includes((day + 6) % 7) && minute < to);
}

export function isWindowOpen(windows: MaintenanceWindow[], now: number): boolean {
  return windows.length === 0 || windows.some((window) => isWithin(window, now));
}
