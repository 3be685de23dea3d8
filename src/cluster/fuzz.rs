use super::doctor::Doctor;
use crate::fuzz;

#[test]
#[ignore = "make fuzz"]
fn fuzz_logs() {
    let seed = "\x1b[0;1mnodesmith: error: some-id: a cause; a fix\r\n\
        Failed to create control group inotify object: Too many open files\nno space left on device\n";
    // Making a doctor compiles every pattern, so one serves for many logs.
    let (mut doctor, mut count) = (Doctor::new().unwrap(), 0);
    fuzz::bytes(&[seed], |log| {
        count += 1;
        if count % 200 == 0 {
            std::mem::replace(&mut doctor, Doctor::new().unwrap()).diagnosis().to_string();
        }
        doctor.read("log", log).is_ok()
    });
}
