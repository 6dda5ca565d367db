// Bluesky's services have no setting for the address they listen on, and these have well-known passwords.
import dns from 'node:dns'
import { Server } from 'node:net'

const LOOPBACK = '127.0.0.1'

const { listen } = Server.prototype
Server.prototype.listen = function (...given) {
  const port = Number(given[0]?.port ?? given[0]) || 0
  const ready = given.find((argument) => typeof argument === 'function')
  return listen.call(this, { host: LOOPBACK, port }, ready)
}

// The services call each other `localhost`. Any other name is a default that points outside.
const { lookup } = dns
dns.lookup = (name, ...rest) => {
  if (name === 'localhost' || name === LOOPBACK) return lookup(LOOPBACK, ...rest)
  process.nextTick(rest.at(-1), Object.assign(new Error(`${name} is not local`), { code: 'ENOTFOUND' }))
}
