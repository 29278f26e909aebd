//! What ffmpeg writes about a video file: its list of packets, and its errors.

use super::Dice;
use super::clip::packets::Packets;
use super::clip::report::Report;

fn number(dice: &mut Dice<'_>) -> String {
    match dice.below(8) {
        0 => dice.pick(&[i64::MIN, i64::MAX]).to_string(),
        1 => dice.text(),
        _ => dice.number().to_string(),
    }
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let head =
        format!("#software: Lavf{}\n#tb 0: {}/{}\n", number(dice), number(dice), number(dice));
    let lines = dice.some(5, |dice| {
        let fields = [(); 5].map(|()| number(dice)).join(", ");
        format!("0, {fields}{}\n", dice.pick(&["", ", F=0x0", ", F=0x5, S=1", ", F=0x"]))
    });
    let list = [head.as_bytes(), lines.concat().as_bytes(), dice.bytes(8)].concat();
    let mut packets = Packets::new(&*list);
    while let Ok(Some(packet)) = packets.read() {
        let times = [packet.decoded_at, packet.shown_at, Some(packet.duration)];
        assert!(packet.duration >= 0 && times.iter().flatten().all(|time| time.abs() < 1 << 53));
    }

    let mut report = Report::default();
    dice.some(6, |dice| {
        let part = format!("[{} @ 0x1] ", dice.text()).repeat(dice.below(3));
        let level = dice.pick(&["[error] ", "[warning] ", ""]);
        report.add(&format!("{part}{level}{}", dice.text().repeat(dice.below(200))));
    });
    let cause = report.cause().unwrap_or_default();
    assert!(cause.chars().count() < 1000 && !cause.contains(char::is_control), "{cause:?}");
}
