import type { MaintenanceWindow } from '@trueup/language/site/rollout-settings';

const weekdays = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];
const minuteMs = 60_000;
/** Clocks change on a quarter of an hour, in every time zone. */
const quarter = 15;
/** A change of the clocks can skip a weekly window once. */
const horizonMs = 15 * 24 * 60 * minuteMs;

/** The first moment from `now` on that is within the window. */
function openingOf({ days, from, to, timezone }: MaintenanceWindow, now: number): number {
  const format = new Intl.DateTimeFormat('en-US', {
    timeZone: timezone,
    weekday: 'short',
    hour: 'numeric',
    minute: 'numeric',
    hourCycle: 'h23',
  });
  let time = now;
  while (time < now + horizonMs) {
    const parts = format.formatToParts(time);
    const part = (type: string): string => parts.find((each) => each.type === type)?.value ?? '';
    const day = weekdays.indexOf(part('weekday'));
    const minute = Number(part('hour')) * 60 + Number(part('minute'));
    const hasOpened = days.includes(day) && minute >= from;
    if (from < to ? hasOpened && minute < to : hasOpened || (days.includes((day + 6) % 7) && minute < to)) break;
    const minutes = Math.min(quarter - (minute % quarter), minute < from ? from - minute : quarter);
    time += minutes * minuteMs - (time % minuteMs);
  }
  return time;
}

/** When the next window opens. Undefined while one is open, and where there are none. */
export function nextOpening(windows: MaintenanceWindow[], now: number): number | undefined {
  const opening = Math.min(...windows.map((window) => openingOf(window, now)));
  return windows.length === 0 || opening === now ? undefined : opening;
}
