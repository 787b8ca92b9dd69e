import type { VNode } from "preact";

const ICON_PATHS = {
  inbox: "M4 13l2.5-8h11l2.5 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  runs: "M3 12h4l3-7 4 14 3-7h4",
  batches: "M12 4l9 4.5-9 4.5-9-4.5zM3 12.5l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5",
  schedules: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7v5l3 2",
  keys: "M8 12a4 4 0 100 8 4 4 0 000-8zM11 13l9-9M16.5 7.5l3 3",
  limits: "M5 18a9 9 0 1114 0M12 13l4-4",
  undo: "M9 5l-5 5 5 5M4 10h11a4.5 4.5 0 010 9h-3",
  check: "M5 12.5l4.5 4.5 9.5-10",
  cross: "M6 6l12 12M18 6L6 18",
  edit: "M4 20l1-4.5L16 4.5l3.5 3.5-11 11zM14 6.5l3.5 3.5",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.2",
  back: "M14 6l-6 6 6 6",
  next: "M10 6l6 6-6 6",
  pause: "M9 6v12M15 6v12",
  play: "M8 5.5v13l11-6.5z",
  retry: "M4 5v5h5M4.5 10a8 8 0 11.5 5.5",
  plus: "M12 5v14M5 12h14",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  person: "M12 4a4 4 0 100 8 4 4 0 000-8zM5 20a7 6 0 0114 0",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 017 0v3",
  dash: "M7 12h10",
  spinner: "M12 4a8 8 0 018 8",
  theme: "M20 14.5A8.5 8.5 0 019.5 4 8.5 8.5 0 1020 14.5z",
  logo: "M7 20V5h6.5a4.5 4.5 0 010 9H7",
};

export type IconName = keyof typeof ICON_PATHS;

export const Icon = ({ name }: { name: IconName }): VNode => (
  <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
    <path d={ICON_PATHS[name]} />
  </svg>
);
