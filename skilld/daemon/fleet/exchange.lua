-- One machine's exchange with the fleet: record its parts, draw what it asks for if there is room,
-- and return the pools that changed since it last looked. messages.py describes both messages.

local META, MACHINES, POOLS, CHANGES, EXPIRIES = unpack(KEYS)
local CLAIM, SPENT, RANK = 1, 2, 5
local WINDOW = 4
local DAY_MS = 86400000
local KEEP_MS = 62 * DAY_MS
-- A pool that nobody draws on. A key without it has been removed, even if a machine has written to
-- that key since. It has the form of a real one, since version 0.1.0 reads every pool.
local SEAL = '["","seal","",""]'

local request = cmsgpack.unpack(ARGV[1])
local me = request.machine
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function unpacked(value, otherwise)
  return value and cmsgpack.unpack(value) or otherwise
end

local machines = {}
local listed = redis.call('HGETALL', MACHINES)
for i = 1, #listed, 2 do
  local machine = cmsgpack.unpack(listed[i + 1])
  if now - machine.seen > DAY_MS then
    redis.call('HDEL', MACHINES, listed[i])
  else
    machines[listed[i]] = machine
  end
end

local last = machines[me] or {boot = '', serial = 0}
local is_same_boot = last.boot == request.boot
if is_same_boot and last.serial >= request.serial then
  return redis.error_reply('STALE a later request came first')
end

-- Redis is new, has lost a key, or has forgotten a write that it acknowledged: it restarted or
-- failed over. Nobody draws until every live machine has had time to report again.
local meta = unpacked(redis.call('GET', META))
local has_forgotten = meta and meta.epoch == request.epoch
  and (is_same_boot or last.boot == '') and last.serial < request.acknowledged
local is_whole = meta and #listed > 0 and redis.call('HEXISTS', POOLS, SEAL) == 1
  and redis.call('ZCARD', CHANGES) == redis.call('HLEN', POOLS)
  and redis.call('ZSCORE', EXPIRIES, SEAL)
if not is_whole or has_forgotten then
  local epoch = math.max(now, request.epoch + 1, meta and meta.epoch + 1 or 0)
  meta = {epoch = epoch, began = now, version = 1}
  redis.call('HSET', POOLS, SEAL, cmsgpack.pack({[''] = {0, 0, 0, 0, 0}}))
  redis.call('ZADD', EXPIRIES, '+inf', SEAL)
  redis.call('DEL', CHANGES)
  for _, pool in ipairs(redis.call('HKEYS', POOLS)) do
    redis.call('ZADD', CHANGES, 1, pool)
    if cjson.decode(pool)[WINDOW] ~= '' then
      redis.call('ZADD', EXPIRIES, 'NX', now + KEEP_MS, pool)
    end
  end
end
local age = now - meta.began
local is_recovering = age >= 0 and age < request.recovery_ms

local function silence(machine)
  return machines[machine] and now - machines[machine].seen or age
end

local function save(row, parts)
  meta.version = meta.version + 1
  redis.call('HSET', POOLS, row.pool, cmsgpack.pack(parts))
  redis.call('ZADD', CHANGES, meta.version, row.pool)
  if row.expiry_ms > 0 then
    redis.call('ZADD', EXPIRIES, now + row.expiry_ms, row.pool)
  end
end

local function draw(row, parts)
  local part, room, want, must_yield = row.part, row.limit, row.want, is_recovering
  for machine, other in pairs(parts) do
    if row.lapse_ms > 0 and silence(machine) > row.lapse_ms then
      parts[machine] = nil
    elseif machine ~= me then
      room = room - other[CLAIM]
      if other[RANK] > 0 and silence(machine) <= request.recovery_ms then
        want = row.need
        must_yield = must_yield or part[RANK] == 0 or other[RANK] < part[RANK]
      end
    end
  end
  -- All that the call needs or nothing, or two machines could each hold half for ever.
  if not must_yield and row.need <= room then
    part[CLAIM] = math.max(part[CLAIM], math.min(want, room))
  end
  if part[CLAIM] >= row.need then
    part[RANK] = 0
  end
  parts[me] = part
end

for _, pool in ipairs(redis.call('ZRANGEBYSCORE', EXPIRIES, 0, now, 'LIMIT', 0, 100)) do
  redis.call('HDEL', POOLS, pool)
  redis.call('ZREM', CHANGES, pool)
  redis.call('ZREM', EXPIRIES, pool)
end

for _, copy in ipairs(request.copies) do
  local parts = unpacked(redis.call('HGET', POOLS, copy.pool), {})
  for machine, part in pairs(copy.parts) do
    if not parts[machine] or parts[machine][SPENT] < part[SPENT] then
      parts[machine] = part
    end
  end
  save(copy, parts)
end

for _, row in ipairs(request.rows) do
  local parts = unpacked(redis.call('HGET', POOLS, row.pool), {})
  draw(row, parts)
  save(row, parts)
end

machines[me] = {boot = request.boot, serial = request.serial, seen = now}
redis.call('HSET', MACHINES, me, cmsgpack.pack(machines[me]))
redis.call('SET', META, cmsgpack.pack(meta))
for _, key in ipairs(KEYS) do
  redis.call('PEXPIRE', key, KEEP_MS)
end

local reply = {
  epoch = meta.epoch, version = meta.version, age_ms = age, is_recovering = is_recovering,
  last_boot = last.boot, silences_ms = {}, pools = {},
}
for machine in pairs(machines) do
  reply.silences_ms[machine] = silence(machine)
end
local since = meta.epoch == request.epoch and request.version or 0
for _, pool in ipairs(redis.call('ZRANGEBYSCORE', CHANGES, since + 1, '+inf')) do
  reply.pools[#reply.pools + 1] = {cjson.decode(pool), unpacked(redis.call('HGET', POOLS, pool))}
end
return cmsgpack.pack(reply)
