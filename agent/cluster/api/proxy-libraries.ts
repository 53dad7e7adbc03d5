// Loaded on demand, so that an agent with no proxy spends no memory on them.
export { HttpProxyAgent } from 'hpagent';
export { SocksClient } from 'socks';
