/** Whether `address`, a host with or without a port, names this machine. */
export const isLoopback = (address: string): boolean =>
  /^(::1|(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?)$/i.test(address);
